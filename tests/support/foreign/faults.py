"""Seeds one fault in a rewrite, at a place that the original's run reached."""

from dataclasses import dataclass

from gcnsim.isa import EXEC, M0, SCC, VCC, Flow
from tests.support.foreign.program import UnsupportedError

CLOBBERS = "sgpr", "vgpr", "vcc", "scc", "exec", "m0"
BRANCHES = "late", "early", "return"
_SPECIAL = {"vcc": VCC, "scc": SCC, "exec": EXEC, "m0": M0}


@dataclass(frozen=True)
class Fault:
    kind: str
    pcs: range  # the faulty instruction, or those of a long jump
    description: str
    is_dead: bool = False  # the clobbered register is provably not read before it is rewritten


def choose_clobber(kind, program, sites, random):
    """Return a site and a register. Most registers are dead, so a live one is often preferred."""
    if not sites:
        raise UnsupportedError("no inserted code runs")
    victims = [_SPECIAL[kind]] if kind in _SPECIAL else program.registers(kind[0])
    for _ in range(random.choice([1, 20])):
        site, victim = random.choice(sites), random.choice(victims)
        if not program.is_dead(site, victim):
            break
    return site, victim


def clobber(kind, site, victim, style, snippets, random):
    snippets.settle()
    start = style.out.pc
    snippets.overwrite(victim, random)
    pcs, is_dead = range(start, style.out.pc), style.program.is_dead(site, victim)
    return Fault(
        kind, pcs, f"{str(victim).removeprefix('src_')} is overwritten before {site:#x}", is_dead
    )


def misdirect(kind, style, ran, random):
    """Make a moved branch or a trampoline's return miss by a dword, or take another's target."""
    out, targets = style.out, sorted({jump.target for jump, _ in style.jumps})
    jumps = [jump for jump, pc in style.jumps if pc in ran]
    # Most of the branches that skip on an empty EXEC are never taken, so the others are preferred.
    skipped = [
        jump
        for jump, pc in style.jumps
        if style.program.code[pc].flow is Flow.BRANCH
        and jump.target != pc + 4
        and ran.get(pc, 0) <= ran.get(pc + 4, 0)
    ]
    taken = [jump for jump in jumps if jump not in skipped]
    if not jumps or (kind == "return" and len(targets) < 2):
        raise UnsupportedError("too few branches run")
    jump = random.choice(taken if taken and random.random() < 0.8 else jumps)
    right = out.address_of(jump.target)
    if kind == "late":  # past any snippet too, since to skip only that would change nothing
        is_relocated = jump.target in style.moved
        jump.error = (style.copies[jump.target] if is_relocated else right) + 4 - right
    elif kind == "early":
        jump.error = -4
    else:
        wrong = random.choice([each for each in targets if each != jump.target])
        jump.error = out.address_of(wrong) - right
    return Fault(kind, jump.pcs, f"a jump to {right:#x} leads to {right + jump.error:#x}")
