// malloc and new. Each block comes straight from the host, through ROCm's hostcall buffer.
#pragma once
#include "../core/dispatch.h"
#include "../core/wave.h"

struct __hostcall_header { __uint64 next, lanes; __uint32 service, is_ready; };
struct __hostcall_signal { __uint64 kind, value; };
struct __hostcall_buffer {
    __hostcall_header *headers;
    __uint64 (*payloads)[__WAVE_SIZE][8];
    __hostcall_signal *doorbell;
    __uint64 free_stack, ready_stack, index_mask;
};

__FUNCTION __uint64 __from_first_lane(__uint64 x) {
    return (__uint64)(__uint32)__builtin_amdgcn_readfirstlane((int)(x >> 32)) << 32 |
           (__uint32)__builtin_amdgcn_readfirstlane((int)x);
}

__FUNCTION __uint64 __pop_packet(__hostcall_buffer *buffer) {
    __uint64 top = __atomic_load_n(&buffer->free_stack, __ATOMIC_ACQUIRE), next;
    do
        next = __atomic_load_n(&buffer->headers[top & buffer->index_mask].next, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(&buffer->free_stack, &top, next, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_ACQUIRE));
    return top;
}

__FUNCTION void __push_packet(__uint64 *stack, __hostcall_header *header, __uint64 link) {
    __uint64 top = __atomic_load_n(stack, __ATOMIC_RELAXED);
    do
        header->next = top;
    while (!__atomic_compare_exchange_n(stack, &top, link, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED));
}

// Asks the host to free an address, or else for so many bytes. The first lane acts for the wave.
extern "C" __device__ inline __attribute__((noinline, nodebug)) __uint64
__ockl_dm_request(__uint64 address, __uint64 size) {
    enum { DEVMEM = 3, INTERRUPT = 1 };
    auto *buffer = (__hostcall_buffer *)(__GLOBAL void *)__HIDDEN_ARGUMENTS[__HIDDEN_HOSTCALLS];
    __uint64 lanes = __lanes_where(true), link = 0;
    bool is_first = __lane() == __builtin_ctzll(lanes);
    if (is_first)
        link = __pop_packet(buffer);
    link = __from_first_lane(link);
    __hostcall_header *header = &buffer->headers[link & buffer->index_mask];
    __uint64 *slot = buffer->payloads[link & buffer->index_mask][__lane()];
    slot[0] = address, slot[1] = size;
    header->lanes = lanes, header->service = DEVMEM, header->is_ready = true;
    __WAVE_BARRIER("wavefront");
    if (is_first) {
        __push_packet(&buffer->ready_stack, header, link);
        __atomic_fetch_add(&buffer->doorbell->value, 1, __ATOMIC_RELEASE);
        __builtin_amdgcn_s_sendmsg(INTERRUPT, 0);
    }
    __WAVE_BARRIER("wavefront");
    while (__builtin_amdgcn_readfirstlane(__atomic_load_n(&header->is_ready, __ATOMIC_ACQUIRE)))
        __builtin_amdgcn_s_sleep(1);
    __uint64 reply = slot[0];
    __WAVE_BARRIER("wavefront");
    if (is_first) // with a new tag, so that no wave takes the packet for the one that it was
        __push_packet(&buffer->free_stack, header, link + buffer->index_mask + 1);
    __WAVE_BARRIER("wavefront");
    return reply;
}

// The check of the heap knows the allocator by these names, and watches their calls.
extern "C" __device__ inline __attribute__((noinline, nodebug, disable_tail_calls)) void *
__ockl_dm_alloc(__SIZE_TYPE__ size) {
    return size ? (void *)__ockl_dm_request(0, size) : nullptr;
}

extern "C" __device__ inline __attribute__((noinline, nodebug, disable_tail_calls)) void
__ockl_dm_dealloc(void *block) {
    if (block)
        __ockl_dm_request((__uint64)block, 0);
}

#define __HEAP_CALL __device__ inline __attribute__((always_inline, nodebug))
static __HEAP_CALL void *malloc(__SIZE_TYPE__ size) { return __ockl_dm_alloc(size); }
static __HEAP_CALL void free(void *block) { __ockl_dm_dealloc(block); }

#define __NEW_AND_DELETE(brackets)                                                                 \
    __HEAP_CALL void *operator new brackets(__SIZE_TYPE__ size) { return malloc(size + !size); }   \
    __HEAP_CALL void *operator new brackets(__SIZE_TYPE__, void *place) noexcept { return place; } \
    __HEAP_CALL void operator delete brackets(void *block) noexcept { free(block); }               \
    __HEAP_CALL void operator delete brackets(void *block, __SIZE_TYPE__) noexcept { free(block); }
__NEW_AND_DELETE()
__NEW_AND_DELETE([])
