// The compiler turns each printf into a record in a buffer, which the host prints after the launch.
#pragma once
#include "dispatch.h"

typedef struct {
    __uint32 used, capacity;
} __printf_header;

// Returns room for one record, or null when the buffer is full.
__FUNCTION __GLOBAL char *__printf_reserve(__uint32 size) {
    __GLOBAL __printf_header *header =
        (__GLOBAL __printf_header *)__HIDDEN_ARGUMENTS[__HIDDEN_PRINTF_BUFFER];
    __uint32 used = __atomic_load_n(&header->used, __ATOMIC_RELAXED);
    do {
        if (sizeof *header + used + size > header->capacity)
            return 0;
    } while (!__atomic_compare_exchange_n(&header->used, &used, used + size, false,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return (__GLOBAL char *)(header + 1) + used;
}
