// printf, assert and the few other C library functions that kernels use.
#pragma once
#include "../core/printf.h"

extern "C" __device__ int printf(const char *format, ...);

// The compiler calls this by name, after it has decided which inline functions to emit.
extern "C" __device__ __GLOBAL char *__printf_alloc(unsigned size) {
    return __printf_reserve(size);
}

__FUNCTION void abort() { __builtin_trap(); }

__FUNCTION void __assert_fail(const char *condition, const char *file, int line,
                              const char *function) {
    printf("%s:%d: %s: Device-side assertion `%s' failed.\n", file, line, function, condition);
    __builtin_trap();
}

__FUNCTION void *memcpy(void *to, const void *from, __SIZE_TYPE__ size) {
    return __builtin_memcpy(to, from, size);
}

__FUNCTION void *memset(void *to, int byte, __SIZE_TYPE__ size) {
    return __builtin_memset(to, byte, size);
}
