"""Triton reads a kernel's source, so these need a module of their own."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + at, inside, -float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), inside)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total, "ieee", out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def whole_tiles(a, b, c, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr):
    """A product with no masks and B transposed, whose loop Triton can pipeline."""
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total, inner = tl.zeros((TILE, TILE), c.dtype.element_ty), tl.arange(0, DEPTH)
    for start in range(0, k, DEPTH):
        left = tl.load(a + start + (rows * k + inner[None, :]))
        right = tl.load(b + start + (columns * k + inner[:, None]))
        total = tl.dot(left, right, total, PRECISION, out_dtype=total.dtype)
    tl.store(c + (rows * n + columns), total)


@triton.jit
def scaled_product(a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr):
    """64 x 256 by 256 x 64, with B transposed. Two values of the format e2m1 share a byte."""
    A_BYTES: tl.constexpr = 128 if A == "e2m1" else 256
    B_BYTES: tl.constexpr = 128 if B == "e2m1" else 256
    side, groups = tl.arange(0, 64), tl.arange(0, 8)
    left = tl.load(a + side[:, None] * A_BYTES + tl.arange(0, A_BYTES)[None, :])
    right = tl.load(b + side[None, :] * B_BYTES + tl.arange(0, B_BYTES)[:, None])
    at = side[:, None] * 8 + groups[None, :]
    total = tl.dot_scaled(left, tl.load(a_scales + at), A, right, tl.load(b_scales + at), B)
    tl.store(c + side[:, None] * 64 + side[None, :], total)


@triton.jit
def convert(x, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


@triton.jit
def layer_norm(x, weight, bias, out, width, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + at, inside, 0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0)
    scaled = centred / tl.sqrt(tl.sum(centred * centred) / width + epsilon)
    result = scaled * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(out + at, result, inside)


@triton.jit
def attention(q, k, v, out, LENGTH: tl.constexpr, HEAD: tl.constexpr, TILE: tl.constexpr):
    """Causal, with a softmax that is rescaled as each tile of keys arrives."""
    rows, features = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, HEAD)[None, :]
    queries = tl.load(q + rows[:, None] * HEAD + features)
    highest = tl.full((TILE,), -float("inf"), tl.float32)
    mass, total = tl.zeros((TILE,), tl.float32), tl.zeros((TILE, HEAD), tl.float32)
    for start in range(0, LENGTH, TILE):
        columns = start + tl.arange(0, TILE)
        at = columns[:, None] * HEAD + features
        scores = tl.dot(queries, tl.load(k + at).T) * HEAD**-0.5
        scores = tl.where(columns[None, :] <= rows[:, None], scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        total = tl.dot(weights.to(tl.float16), tl.load(v + at), total * decay[:, None])
        highest, mass = higher, mass * decay + tl.sum(weights, 1)
    tl.store(out + rows[:, None] * HEAD + features, total / mass[:, None])


@triton.jit
def running_sum(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.cumsum(tl.load(x + at)))


@triton.jit
def sort(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.sort(tl.load(x + at)))


@triton.jit
def sum_and_maximum_by_key(keys, values, sums, maxima, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    key, value = tl.load(keys + at), tl.load(values + at)
    tl.atomic_add(sums + key, value)
    tl.atomic_max(maxima + key, value)


@triton.jit
def mixed(out, SCALE: tl.constexpr, pair, flag, half, wide, n):
    tl.store(out, pair[0])
    tl.store(out + 1, tl.load(pair[1]))
    tl.store(out + 2, flag)
    tl.store(out + 3, half)
    tl.store(out + 4, wide)
    tl.store(out + 5, SCALE * n)


@triton.jit
def asserting(x, TEXT: tl.constexpr):
    tl.device_assert(tl.load(x) < 1, TEXT)


@triton.jit
def split_sum(x, total, ATOMIC: tl.constexpr, BLOCK: tl.constexpr):
    """Each program adds one row to the total, as split-K adds its part of a product."""
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * BLOCK + columns)
    if ATOMIC:
        tl.atomic_add(total + columns, row)
    else:
        tl.store(total + columns, tl.load(total + columns) + row)


@triton.jit
def locked_sum(x, total, lock, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * BLOCK + columns)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + columns, tl.load(total + columns) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def in_place(x, counts, BLOCK: tl.constexpr):
    places = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) * 2 + 1)
    tl.store(counts + tl.program_id(0), tl.load(counts + tl.program_id(0)) + 1)
