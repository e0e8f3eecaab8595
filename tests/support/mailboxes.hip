// Protocols by which lane 0 of a wave asks a host thread for 3 * x + 1. Macros break them.
struct Slot { unsigned turn, status, question, answer; };
struct Mailbox { unsigned tickets, serving, unused[2]; Slot slots[4]; };
enum { IDLE, ASKED, ANSWERED };

#ifndef BOX
extern __attribute__((visibility("default"))) __device__ Mailbox mailbox;
#define BOX (&mailbox)
#endif
#define VOLATILE(x) (*(volatile unsigned *)&(x))
#define INLINE __device__ __forceinline__
#ifndef PAUSE
#define PAUSE __builtin_amdgcn_s_sleep(2)
#endif
#ifndef BEFORE_FLAG
#define BEFORE_FLAG __threadfence_system()
#endif
#ifndef AFTER_ANSWER
#define AFTER_ANSWER __threadfence_system()
#endif
#ifndef POLL
#define POLL(x) VOLATILE(x)
#endif
#ifndef GATE
#define GATE(x, ticket) while (VOLATILE(x) != ticket) PAUSE
#endif
#define CACHED(x) __hip_atomic_load(&(x), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WAVEFRONT)

INLINE unsigned exchange(Slot *slot, unsigned x, unsigned *trips) {
    __threadfence_system();
    slot->question = x;
    BEFORE_FLAG;
    VOLATILE(slot->status) = ASKED;
    while (POLL(slot->status) != ANSWERED) {
        ++*trips;
        PAUSE;
    }
    AFTER_ANSWER;
    return slot->answer;
}

// One slot behind a ticket lock, which the wave passes on.
INLINE unsigned by_lock(Mailbox *box, unsigned x, unsigned *trips) {
    unsigned ticket = atomicAdd(&box->tickets, 1);
    GATE(box->serving, ticket);
    x = exchange(box->slots, x, trips);
    VOLATILE(box->slots[0].status) = IDLE;
    __threadfence_system();
    atomicAdd(&box->serving, 1);
    return x;
}

// A ring of slots, each of which admits its tickets in turn.
INLINE unsigned by_ring(Mailbox *box, unsigned x, unsigned *trips) {
    unsigned ticket = atomicAdd(&box->tickets, 1);
    Slot *slot = &box->slots[ticket % 4];
    GATE(slot->turn, ticket / 4);
    x = exchange(slot, x, trips);
    VOLATILE(slot->status) = IDLE;
    __threadfence_system();
    atomicAdd(&slot->turn, 1);
    return x;
}

// A ticket lock that the host passes on, so that only it orders the waves.
INLINE unsigned by_relay(Mailbox *box, unsigned x, unsigned *trips) {
    unsigned ticket = atomicAdd(&box->tickets, 1);
    GATE(box->serving, ticket);
    x = exchange(box->slots, x, trips);
    __threadfence_system();
    VOLATILE(box->slots[0].status) = IDLE;
    __threadfence_system();
    VOLATILE(box->slots[0].turn) = 1;
    return x;
}

#ifdef PROBE
extern "C" __device__ void ask(Mailbox **box, unsigned x) {
    unsigned trips = 0;
    by_ring(*box, x, &trips);
}
#else
#define KERNEL(name, protocol, counts)                                                             \
    extern "C" __global__ void name(unsigned *out, unsigned calls) {                               \
        unsigned wave = (blockIdx.x * blockDim.x + threadIdx.x) / 64, x = wave, trips = 0;         \
        if (threadIdx.x % 64) return;                                                              \
        for (unsigned n = 0; n < calls; n++) x = protocol(BOX, x, &trips);                         \
        out[wave] = x + (counts && trips == ~0u);                                                  \
    }
KERNEL(lock, by_lock, false)
KERNEL(ring, by_ring, false)
KERNEL(relay, by_relay, false)
KERNEL(counting, by_lock, true)  // its registers change as it waits, so nothing can be proven
#endif
