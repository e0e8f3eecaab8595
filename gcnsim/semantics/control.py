"""The handlers of program control: branches, calls, waits and the end of a wave."""

from gcnsim.semantics.handlers import helper, scalar
from gcnsim.semantics.primitives import (
    acquire_release_fence,
    address_of,
    call,
    compiled,
    fetch_add,
    full_fence,
    load,
    popcount,
    store,
    trailing_zeros,
)
from gcnsim.semantics.state import (
    BRANCH_STACK_SHIFT,
    JUMP,
    JUMP_CACHE_ENTRIES,
    LANES,
    NEXT,
    SGPRS,
    STOP,
    TRANSLATED_MODE,
    Request,
    Status,
    Wave,
    context_at,
    jump_at,
)
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32, u64

_JUMP_BYTES = JUMP.itemsize


@compiled
def stop(wave: Wave, status: int) -> int:
    wave.status = status
    return STOP


@compiled
def ask_host(wave: Wave, request: int) -> int:
    """Call Python. It replies through the wave, as an interrupted callback returns garbage."""
    wave.reply = STOP
    call(context_at(wave.context).host, address_of(wave), request)
    if wave.reply == STOP and wave.status == Status.RUNNING:
        wave.status = Status.HOST_FAILED
    return wave.reply


@compiled
def nap(wave: Wave, began: int) -> int:
    """Sleep for a moment, and return the time in microseconds, or STOP. `began` is 0 at first."""
    wave.request_pc = began
    return ask_host(wave, Request.NAP)


@compiled
def jump(wave: Wave, pc: int) -> int:
    """Return the record of the instruction at `pc`, as translated for the wave's mode."""
    mode = wave.mode & TRANSLATED_MODE
    index = (i64(pc) >> 2) + mode * 0x9E37 & JUMP_CACHE_ENTRIES - 1
    known = jump_at(context_at(wave.context).jumps + index * _JUMP_BYTES)
    if known.record == STOP or known.pc != i64(pc) or known.mode != mode:
        wave.request_pc = pc
        known.record, known.pc, known.mode = ask_host(wave, Request.TRANSLATE), pc, mode
    return known.record


@helper(
    *("s_nop", "v_nop", "ds_nop", "s_wakeup", "s_setprio", "s_ttracedata"),
    *("s_incperflevel", "s_decperflevel", "s_icache_inv", "s_atc_probe", "s_atc_probe_buffer"),
    # No debugger is attached, so these are never taken.
    *("s_cbranch_cdbgsys", "s_cbranch_cdbguser"),
    *("s_cbranch_cdbgsys_or_user", "s_cbranch_cdbgsys_and_user"),
)
def nothing() -> None:
    pass


# Accesses finish at once and there are no caches, but other host threads must see them in order.


@helper
def s_waitcnt() -> None:
    acquire_release_fence()


@helper(
    *("fence", "buffer_wbinvl1", "buffer_wbinvl1_vol", "s_dcache_inv", "s_dcache_inv_vol"),
    *("buffer_wbl2", "buffer_invl2", "buffer_inv"),
    *("s_dcache_wb", "s_dcache_wb_vol", "s_dcache_discard", "s_dcache_discard_x2"),
)
def fence() -> None:
    full_fence()


@helper
def s_endpgm(wave: Wave) -> Flow:
    return stop(wave, Status.ENDED)


@helper
def s_barrier(wave: Wave) -> Flow:
    return stop(wave, Status.AT_BARRIER)


@helper
def ds_gws_barrier(wave: Wave, others: Row) -> None:
    """Arrive, unless the wave is only waiting. The first lane says how many others must come."""
    context = context_at(wave.context)
    if not wave.grid_barrier:
        wave.grid_barrier, wave.changed_memory = context.grid_barriers + 1, True
        context.grid_arrivals += 1
        if context.grid_arrivals > others[trailing_zeros(wave.exec) % u64(LANES)]:
            context.grid_barriers, context.grid_arrivals = wave.grid_barrier, 0


@helper
def await_grid(wave: Wave, again: Immediate) -> Flow:
    if context_at(wave.context).grid_barriers < wave.grid_barrier:
        return again
    wave.grid_barrier, wave.changed_memory = 0, True
    return NEXT


@helper
def s_sleep(wave: Wave) -> Flow:
    return stop(wave, Status.SLEEPING)


@helper
def refuse(wave: Wave, refusal: Immediate) -> Flow:
    wave.fault_address = refusal
    return stop(wave, Status.REFUSED)


@helper
def translate(wave: Wave, stub: Immediate) -> Flow:
    wave.request_pc = stub
    return ask_host(wave, Request.LINK)


@helper
def heat(wave: Wave, counter: Immediate, amount: Immediate) -> None:
    if context_at(wave.context).counts_heat:
        store(i64, counter, load(i64, counter) + amount)


@helper
def leave_code(wave: Wave, pc: Immediate) -> Flow:
    wave.fault_address = pc
    return stop(wave, Status.BAD_JUMP)


@helper
def interrupt(wave: Wave) -> Flow:
    wave.changed_memory = True
    return ask_host(wave, Request.INTERRUPT)


@helper
def tally(counter: Immediate) -> None:
    fetch_add(counter, 1)


@helper
def s_branch(target: Immediate) -> Flow:
    return target


@helper(condition="scc")
def s_cbranch_scc0(scc: u32, target: Immediate) -> Flow:
    return NEXT if scc else target


@helper(condition="scc")
def s_cbranch_scc1(scc: u32, target: Immediate) -> Flow:
    return target if scc else NEXT


@helper(condition="vcc")
def s_cbranch_vccz(vcc: u64, target: Immediate) -> Flow:
    return NEXT if vcc else target


@helper(condition="vcc")
def s_cbranch_vccnz(vcc: u64, target: Immediate) -> Flow:
    return target if vcc else NEXT


@helper
def s_cbranch_execz(exec_mask: u64, target: Immediate) -> Flow:
    return NEXT if exec_mask else target


@helper
def s_cbranch_execnz(exec_mask: u64, target: Immediate) -> Flow:
    return target if exec_mask else NEXT


@scalar
def s_getpc_b64(next_pc: u64) -> u64:
    return next_pc


@helper(jumps=True)
def s_setpc_b64(wave: Wave, pc: u64) -> Flow:
    return jump(wave, pc)


@helper(defines=2, jumps=True)
def s_swappc_b64(wave: Wave, link: Row, pc: u64, next_pc: u64) -> Flow:
    link[0], link[1] = next_pc, next_pc >> 32
    return jump(wave, pc)


@helper(defines=2)
def s_call_b64(link: Row, next_pc: u64, target: Immediate) -> Flow:
    link[0], link[1] = next_pc, next_pc >> 32
    return target


@compiled
def _stack_entry(wave: Wave) -> int:
    """The branch stack lies in the first SGPRs: a mask and a pc for each entry."""
    return address_of(wave) + SGPRS + 16 * (wave.mode >> BRANCH_STACK_SHIFT)


@compiled
def _fork(wave: Wave, mask: int, taken_pc: int, next_pc: int) -> int:
    """Run the side with fewer lanes first, and push the other."""
    taken, left = mask & wave.exec, ~mask & wave.exec
    if not left or not taken:
        return jump(wave, next_pc if left else taken_pc)
    fall_through = popcount(left) < popcount(taken)
    store(u64, _stack_entry(wave), taken if fall_through else left)
    store(u64, _stack_entry(wave) + 8, taken_pc if fall_through else next_pc)
    wave.mode += 1 << BRANCH_STACK_SHIFT
    wave.exec = left if fall_through else taken
    return jump(wave, next_pc if fall_through else taken_pc)


@helper
def s_cbranch_g_fork(wave: Wave, mask: u64, pc: u64, next_pc: u64) -> Flow:
    return _fork(wave, mask, pc, next_pc)


@helper
def s_cbranch_i_fork(wave: Wave, mask: u64, target_pc: u64, next_pc: u64) -> Flow:
    return _fork(wave, mask, target_pc, next_pc)


@helper
def s_cbranch_join(wave: Wave, depth: u32) -> Flow:
    if wave.mode >> BRANCH_STACK_SHIFT == depth:
        return NEXT
    wave.mode -= 1 << BRANCH_STACK_SHIFT
    wave.exec = load(u64, _stack_entry(wave))
    return jump(wave, load(u64, _stack_entry(wave) + 8))
