#include "probes.h"

// `seen` counts the results that the chosen instruction has made.
uint flip_dword(global ulong *seen, ulong instance, uint value, uint bit) {
    return value ^ (uint)(add(seen, 1) == instance) << bit;
}

ulong flip_pair(global ulong *seen, ulong instance, ulong value, uint bit) {
    return value ^ (ulong)(add(seen, 1) == instance) << bit;
}
