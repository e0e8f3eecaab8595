// Calls whose target or depth differs from lane to lane.
#define NOINLINE __device__ __noinline__

__device__ unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

NOINLINE unsigned square(unsigned x) { return x * x; }
NOINLINE unsigned complement(unsigned x) { return ~x; }
NOINLINE unsigned digit_sum(unsigned x) {
    unsigned sum = 0;
    for (; x; x /= 10) sum += x % 10;
    return sum;
}

__device__ unsigned (*operations[])(unsigned) = {square, complement, digit_sum};

extern "C" __global__ void function_pointers(const unsigned *choices, unsigned *values) {
    unsigned i = global_id();
    values[i] = operations[choices[i]](values[i]);
}

struct Shape {
    __device__ virtual unsigned area() const = 0;
    __device__ virtual unsigned corners() const { return 4; }
};
struct Scalable {
    __device__ virtual void scale(unsigned factor) = 0;
    __device__ virtual void rotate() = delete;
};

// Scalable is the second base, so calls through it pass through a thunk that adjusts `this`.
struct Square : Shape, Scalable {
    unsigned side;
    __device__ Square(unsigned side) : side(side) {}
    __device__ unsigned area() const override { return side * side; }
    __device__ void scale(unsigned factor) override { side *= factor; }
};
struct Triangle : Shape, Scalable {
    unsigned base, height;
    __device__ Triangle(unsigned base, unsigned height) : base(base), height(height) {}
    __device__ unsigned area() const override { return base * height / 2; }
    __device__ unsigned corners() const override { return 3; }
    __device__ void scale(unsigned factor) override { base *= factor; }
};

extern "C" __global__ void virtual_functions(const unsigned *choices, unsigned *values) {
    unsigned i = global_id();
    Square square(values[i]);
    Triangle triangle(values[i], 5);
    Shape *shapes[] = {&square, &triangle};
    Scalable *scalables[] = {&square, &triangle};
    scalables[choices[i]]->scale(3);
    values[i] = shapes[choices[i]]->area() + shapes[choices[i]]->corners();
}

NOINLINE unsigned ackermann(unsigned m, unsigned n) {
    if (m == 0) return n + 1;
    return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

extern "C" __global__ void recursion(const unsigned *m, unsigned *n) {
    unsigned i = global_id();
    n[i] = ackermann(m[i], n[i]);
}

// Each frame holds a link of a list, which the deepest call walks back through all the others.
struct Link {
    const Link *previous;
    volatile unsigned values[64];
};

NOINLINE unsigned descend(const Link *previous, unsigned depth, unsigned slot) {
    if (depth) {
        Link link;
        link.previous = previous;
        link.values[slot] = depth * slot;
        return descend(&link, depth - 1, slot) + 1;
    }
    unsigned sum = 0;
    for (; previous; previous = previous->previous) sum += previous->values[slot];
    return sum;
}

extern "C" __global__ void deep_stack(unsigned *depths) {
    unsigned i = global_id();
    depths[i] = descend(nullptr, depths[i], i % 64);
}
