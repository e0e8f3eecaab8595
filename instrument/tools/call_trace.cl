#include "probes.h"

typedef struct {
    uint kernel_pc, event;
    Wave wave;
    ulong lanes;
} Record;

// Runs in lane 0. `used` counts the records that were wanted.
void record(global Record *records, uint capacity, global ulong *used, uint kernel_pc, uint event,
            ulong lanes, uint x, uint y, uint z) {
    ulong number = add(used, 1);
    if (number < capacity) {
        global Record *entry = records + number;
        entry->kernel_pc = kernel_pc;
        entry->event = event;
        entry->wave = wave_of(x, y, z);
        entry->lanes = lanes;
    }
}
