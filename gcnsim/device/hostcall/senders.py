"""Find the wave that sent a packet. The one that rings the doorbell may deliver another's."""

from collections.abc import Sequence

from gcnsim.device.hostcall.replies import RequestOrigin
from gcnsim.engine.execute.halts import HaltedWave
from gcnsim.engine.execute.stepper import Stepper
from gcnsim.engine.translate.program import Program
from gcnsim.semantics.state import Status

_MOST_WAVES, _MOST_STEPS = 64, 2000


def sender(
    origin: RequestOrigin | None, waves: Sequence[HaltedWave], program: Program
) -> HaltedWave | None:
    """Finds the wave that waits for the packet, or without a packet the one that rang."""
    ringing = [wave for wave in waves if wave.state["status"] == Status.HOST_FAILED]
    if origin is None:
        return next(iter(ringing), None)
    others = [wave for wave in waves if wave.state["status"] in (Status.RUNNING, Status.SLEEPING)]
    candidates = [*ringing, *others][:_MOST_WAVES]
    return next((wave for wave in candidates if _polls(wave, origin.status, program)), None)


def _polls(wave: HaltedWave, status: range, program: Program) -> bool:
    """Say whether a copy of the wave, left to run on, comes to read those addresses."""
    stepper = Stepper(program.config, program.fetch, wave)
    for _ in range(_MOST_STEPS):
        instruction = stepper.step()
        if instruction is None:
            return False
        if instruction.destinations and any(address in status for address in stepper.addresses):
            return True
    return False
