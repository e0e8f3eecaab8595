"""Run a dispatch beside its host, and report a failure of either as a fault of the kernel."""

import contextlib

from gcnsim.engine.execution import Execution
from gcnsim.engine.halts import Halt
from gcnsim.errors import KernelFault
from gcnsim.runtime.faults import FaultReport
from gcnsim.runtime.hostcall.errors import BadRequest
from gcnsim.runtime.hostcall.host import Host
from gcnsim.semantics.state import Status

_ASSERTION = "Device-side assertion"


class Report(FaultReport):
    def of(self, halt: Halt, stdout: str) -> KernelFault:
        """Other waves can print between a failed assertion's message and its trap."""
        fault = super().of(halt, stdout)
        failed = [line for line in stdout.splitlines() if _ASSERTION in line]
        if fault.kind != "trap" or not failed or failed[-1] in str(fault):
            return fault
        return KernelFault("trap", f"{fault.args[1]}\n  assert  {failed[-1]}", fault.pc, stdout)

    def of_request(self, error: BadRequest, pc: int | None, stdout: str) -> KernelFault:
        """No wave is named, as the one that rings the doorbell may deliver another's packet."""
        place = [] if pc is None else [self._places.line("at", pc)]
        message = "\n".join([str(error), *place, f"  in      {self._kernel}"])
        return KernelFault(
            "trap", message, self._places.relative(pc or self._dispatch.entry), stdout
        )


def execute(execution: Execution, host: Host, report: Report) -> int:
    """Gives the number of instructions run."""
    try:
        instructions = execution.run()
        host.finish(interrupted=False)
    except Halt as halt:
        try:
            host.finish(interrupted=True)
        except BadRequest as overflow:
            raise report.of_request(overflow, halt.waves[0].pc, host.stdout) from None
        raise report.of(halt, host.stdout) from None
    except BadRequest as error:
        with contextlib.suppress(BadRequest):
            host.finish(interrupted=True)
        waves = execution.live_waves()
        pc = next((wave.pc for wave in waves if wave.state["status"] == Status.HOST_FAILED), None)
        raise report.of_request(error, pc, host.stdout) from None
    return instructions
