"""Run a dispatch beside its host, and report a failure of either as a fault of the kernel."""

import contextlib

from gcnsim.device.hostcall.host import Host
from gcnsim.device.hostcall.replies import BadRequest
from gcnsim.device.hostcall.senders import sender
from gcnsim.device.reports.faults import FaultReport
from gcnsim.device.reports.places import labelled
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.halts import Halt, HaltedWave
from gcnsim.errors import KernelFault

_ASSERTION = "Device-side assertion"


class HostFaultReport(FaultReport):
    """A fault report that also knows of assertions and bad hostcalls."""

    def of(self, halt: Halt, stdout: str) -> KernelFault:
        """Add a failed assertion's text, since other waves may print between it and its trap."""
        fault = super().of(halt, stdout)
        failed = [line for line in stdout.splitlines() if _ASSERTION in line]
        if fault.kind != "trap" or not failed or failed[-1] in str(fault):
            return fault
        return KernelFault("trap", f"{fault.args[1]}\n  assert  {failed[-1]}", fault.pc, stdout)

    def of_request(self, error: BadRequest, wave: HaltedWave | None, stdout: str) -> KernelFault:
        """Report a bad request. A printf record is read after the end, and so has no wave."""
        if wave is None:
            pc, lines = self._dispatch.entry, [labelled("in", self._kernel)]
        else:
            pc, lines = wave.pc, self._location(wave, error.origin.lane if error.origin else None)
        message = "\n".join([str(error), *lines])
        return KernelFault("trap", message, self._places.relative(pc), stdout)


def execute(execution: Execution, host: Host, report: HostFaultReport) -> int:
    """Run the dispatch, and return the number of instructions run."""
    try:
        instructions = execution.run()
        host.finish(interrupted=False)
    except Halt as halt:
        try:
            host.finish(interrupted=True)
        except BadRequest as overflow:
            raise report.of_request(overflow, halt.waves[0], host.stdout) from None
        raise report.of(halt, host.stdout) from None
    except BadRequest as error:
        with contextlib.suppress(BadRequest):
            host.finish(interrupted=True)
        wave = sender(error.origin, execution.live_waves(), execution.dispatch.program)
        raise report.of_request(error, wave, host.stdout) from None
    return instructions
