// The device's side of a hostcall protocol. The host defines `mailbox`, in pinned memory.
#define EXPORTED __attribute__((visibility("default")))
#define WITH_HOST memory_scope_all_svm_devices

enum { IDLE, ASKED, ANSWERED };

extern EXPORTED global struct {
    atomic_uint tickets;  // how many have been taken
    atomic_uint serving;  // the one whose holder may use the rest
    atomic_uint status;
    uint site;
} mailbox;

static void await(global atomic_uint *word, uint value) {
    while (atomic_load_explicit(word, memory_order_acquire, WITH_HOST) != value)
        __builtin_amdgcn_s_sleep(2);
}

static void publish(global atomic_uint *word, uint value) {
    atomic_store_explicit(word, value, memory_order_release, WITH_HOST);
}

// Tells the host that a wave has reached a site. Call it in one lane.
EXPORTED void trace(uint site) {
    uint ticket = atomic_fetch_add_explicit(&mailbox.tickets, 1, memory_order_relaxed, WITH_HOST);
    await(&mailbox.serving, ticket);
    mailbox.site = site;
    publish(&mailbox.status, ASKED);
    await(&mailbox.status, ANSWERED);
    publish(&mailbox.status, IDLE);
    publish(&mailbox.serving, ticket + 1);
}
