// Code for HIP and for OpenCL. A function with `bug` has one mistake if that is 1, and none if it is 0.
// A comment names each line that a test expects to be blamed.

FUNCTION void overrun(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(20);  // overrun: malloc
    for (int i = 0; i < 5 + bug; i++)
        p[i] = i;  // overrun: at
    FREE(p);
}

FUNCTION void underrun(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(64);  // underrun: malloc
    p[0] = 1;
    p[-bug] = 2;  // underrun: at
    FREE(p);
}

FUNCTION void large_overrun(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(4096);  // large_overrun: malloc
    p[1023 + bug] = 1;  // large_overrun: at
    FREE(p);
}

FUNCTION void use_after_free(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(8);  // use_after_free: malloc
    *p = ID;
    if (bug)
        FREE(p);  // use_after_free: freed
    out[ID] = *p;  // use_after_free: at
    if (!bug)
        FREE(p);
}

FUNCTION void double_free(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(100);  // double_free: malloc
    *p = 1;
    FREE(p);  // double_free: freed
    if (bug)
        FREE(p);  // double_free: at
}

FUNCTION void wild_free(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(100);  // wild_free: malloc
    *p = 1;
    FREE(p + bug);  // wild_free: at
}

FUNCTION void leak(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(12);  // leak: at
    *p = 1;
    if (!bug || ID > 2)
        FREE(p);
}

FUNCTION void fresh(GLOBAL int *out, int bug) {
    volatile GLOBAL int *p = MALLOC(16);
    for (int i = 0; i < 4 - bug; i++)
        p[i] = i;
    int last = p[3];  // fresh: loaded
    out[ID] = last;  // fresh: at
    FREE(p);
}

// ROCm 5.2 takes a new slab for each whole wave. For blocks to be reused, one lane works in these.
FUNCTION void churn(GLOBAL int *out, int rounds) {
    if (ID % 64)
        return;
    volatile GLOBAL int *earlier = MALLOC(1024);
    earlier[0] = earlier[253] = 1;
    for (int round = 0; round < rounds; round++) {
        volatile GLOBAL int *p = MALLOC(1024 - round % 3 * 4);
        p[0] = p[253] = earlier[0] + earlier[253];
        FREE(earlier);
        earlier = p;
    }
    out[ID] = *earlier;
    FREE(earlier);
}

FUNCTION GLOBAL int *block_at(volatile unsigned long address) {
    for (;;) {
        GLOBAL int *p = MALLOC(1024);
        if ((unsigned long)p == address)
            return p;
        FREE(p);
    }
}

FUNCTION void neighbour(GLOBAL int *out, int bug) {
    if (ID)
        return;
    volatile GLOBAL int *p = MALLOC(1024);  // neighbour: malloc
    GLOBAL int *next = block_at((unsigned long)p + 1024);
    p[255 + bug] = 1;  // neighbour: at
    FREE(p);
    FREE(next);
}

FUNCTION void reused(GLOBAL int *out, int bug) {
    if (ID)
        return;
    volatile GLOBAL int *p = MALLOC(1024);  // reused: malloc
    FREE(p);  // reused: freed
    volatile GLOBAL int *again = block_at((unsigned long)p);
    if (bug)
        *p = 1;  // reused: at
    *again = 2;
    FREE(again);
}

// One kernel runs them all, so that the allocator is translated once.
KERNEL mistake(GLOBAL int *out, int which, int bug) {
    switch (which) { CASES }
}

KERNEL allocate(GLOBAL unsigned long *blocks, int size) {
    blocks[ID] = (unsigned long)MALLOC(size);  // allocate: malloc
}

KERNEL poke(GLOBAL unsigned long *blocks, int index) {
    ((GLOBAL int *)blocks[ID])[index] = 7;  // poke: at
}

KERNEL peek(GLOBAL unsigned long *blocks, int index, GLOBAL int *out) {
    out[ID] = ((GLOBAL int *)blocks[ID])[index];
}

KERNEL release(GLOBAL unsigned long *blocks) {
    FREE((GLOBAL int *)blocks[ID]);  // release: freed
}
