#pragma once
#include "../core/printf.h"

int printf(__constant const char *format, ...);

// The compiler adds its calls to __printf_alloc after it has dropped unused inline functions.
// Naming the function beside each printf keeps it, in just the programs that print.
// Those calls have no source location, so with -g it must have none either, or clang crashes.
static __attribute__((always_inline, nodebug)) __global char *__printf_alloc(unsigned size) {
    return __printf_reserve(size);
}
#define printf(...) (__printf_alloc(0), printf(__VA_ARGS__))
