#include "probes.h"

// Adds the lanes to `so_far` in which a number, without its sign, is at least `least`.
ulong lanes_with(ulong so_far, ulong bits, ulong magnitude, ulong least) {
    return so_far | __builtin_amdgcn_ballot_w64((bits & magnitude) >= least);
}

// The same, for an instruction in which any lane's source may reach every lane's result.
ulong all_lanes_if_any(ulong so_far, ulong bits, ulong magnitude, ulong least) {
    return so_far || __builtin_amdgcn_ballot_w64((bits & magnitude) >= least) ? ~0ul : 0;
}

typedef struct {
    ulong order, nans, infinities;
} Tally;

// The masks have the lanes with a source that is a NaN, and with one that is not finite.
void judge(global Tally *tally, global ulong *clock, ulong bits, ulong magnitude, ulong infinity,
           ulong had_nan, ulong had_either) {
    ulong value = bits & magnitude;
    if (value < infinity || (value > infinity ? had_nan : had_either) >> lane_number() & 1)
        return;
    add(value > infinity ? &tally->nans : &tally->infinities, 1);
    // The earliest has the largest order, since a variable starts as zero.
    __opencl_atomic_fetch_max(ATOMIC(&tally->order), ~add(clock, 1), __ATOMIC_RELAXED,
                              __OPENCL_MEMORY_SCOPE_DEVICE);
}
