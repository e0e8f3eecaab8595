"""The steps of a kernel. Each adds sound code to a `Writer`, and the faults that it could have."""

from contextlib import nullcontext

WRITE_WRITE, READ_WRITE, LOST_UPDATE = "two writes", "a read and a write", "lost update"
LOAD_AND_ATOMIC, STORE_AND_ATOMIC = "plain load and atomic", "plain store and atomic"
SCALARS = ["uchar", "ushort", "uint", "uint", "ulong"]


def _own(w, kind):
    """Declare `p`, an index that no other work-item of the group has. Faults make some share it."""
    own, (one, other) = w.permutation(), w.chance.sample(range(w.items), 2)
    shared = [f"({own}) & ~1", f"l == {one} ? {other} : l", f"min(l, {w.items - 2}u)"]
    shared += ["l % 64"] * 2 * (w.items > 64)
    w.line(f"uint p = {w.site(own, (kind, w.chance.choice(shared)))};")


def _group(w, array, kind):
    """The workgroup whose part of the array is used. Faults make it another's."""
    wrong = w.chance.choice(["(g / 2)", "0", f"(l == {w.items - 1} ? 0 : g)"])
    return w.site("g", (kind, wrong)) if array.space == "global" else "g"


def _fill(w, array):
    """Write each element once."""
    each = array.length // w.items
    with w.inside(f"for (uint j = 0; j < {each}; j++)" if each > 1 else ""):
        _own(w, WRITE_WRITE)
        index = w.chance.choice([f"p * {each} + j", f"j * {w.items} + p"]) if each > 1 else "p"
        element = array.at(index, _group(w, array, WRITE_WRITE))
        if w.chance.random() < 0.3:
            w.line(f"if ({w.condition()}) {element} = {array.value('v')};")
            w.line(f"else {element} = {array.value(f'{w.input}[v % {w.items}]')};")
        else:
            w.line(f"{element} = {array.value('v')};")
        w.mix("l")


def _filled(w, slots=(1,), **options):
    """An array that the workgroup has just written: a new one, or one that an earlier step used."""
    if w.filled and not options and w.chance.random() < 0.4:
        array = w.chance.choice(w.filled)
        w.barrier(array)
    else:
        array = w.array(w.items * w.chance.choice(slots), **options)
        w.filled.append(array)
    _fill(w, array)
    w.barrier(array)
    return array


def _gather(w, array):
    """Read what others wrote."""
    other = f"((g + 1) % {w.groups})"
    group = w.site("g", (READ_WRITE, other)) if array.space == "global" else "g"
    with w.inside(f"if ({w.condition()})") if w.chance.random() < 0.3 else nullcontext():
        match w.chance.randrange(4):
            case 0:
                w.mix(array.load(f"v % {array.length}", group))
            case 1:
                w.mix(array.load(w.permutation(), group))
            case 2:
                w.line(f"if (l > 0) v += {array.load('l - 1', group)};")
                w.line(f"if (l < {w.items - 1}) v ^= {array.load('l + 1', group)};")
            case 3:
                with w.inside(f"for (uint j = l % 4; j < {array.length}; j += 37)"):
                    w.mix(array.load("j", group))


def exchange(w):
    _gather(w, _filled(w, slots=(1, 1, 2, 3)))


def tiles(w):
    """The loop of a tiled product: fill, wait, use, wait."""
    array = w.array(w.items * w.chance.choice([1, 2]))
    with w.inside(f"for (uint tile = 0; tile < {w.chance.randint(2, 3)}; tile++)"):
        _fill(w, array)
        w.barrier(array)
        _gather(w, array)
        w.barrier(array)


def update_in_place(w):
    array = _filled(w)
    with w.inside(f"if ({w.condition()})" if w.chance.random() < 0.4 else ""):
        _own(w, LOST_UPDATE)
        neighbour = f"(p + {w.chance.choice([1, 7, 32, 65])}) % {w.items}"
        source = array.load(w.site("p", (READ_WRITE, neighbour)))
        w.line(f"{array.at('p', _group(w, array, LOST_UPDATE))} += {array.value(f'{source} ^ v')};")
    w.barrier(array)
    _gather(w, array)


def reduction(w):
    array, top = _filled(w), 1 << (w.items - 1).bit_length() - 1
    with w.inside(f"for (uint s = {top}; s > 0; s /= 2)"):
        guard = w.site("l < s && ", (READ_WRITE, ""))
        w.line(f"if ({guard}l + s < {w.items}) {array.at('l')} += {array.at('l + s')};")
        w.barrier(array)
    w.mix(array.load("0"))


def scan(w):
    array = _filled(w)
    with w.inside(f"for (uint s = 1; s < {w.items}; s *= {w.chance.choice([2, 4])})"):
        w.line(f"uint before = l >= s ? {array.load('l - s')} : 0;")
        w.barrier(array)
        w.line(f"{array.at('l')} += {array.value('before')};")
        w.barrier(array)
    w.mix(array.load(w.permutation()))


def sorting_network(w):
    array = _filled(w, types=SCALARS)
    with w.inside(f"for (uint s = {w.chance.choice([16, 64, 128])}; s > 0; s /= 4)"):
        guard = w.site("(l ^ s) > l && ", (READ_WRITE, ""))
        with w.inside(f"if ({guard}(l ^ s) < {w.items})"):
            w.line(f"{array.type} x = {array.at('l')}, y = {array.at('l ^ s')};")
            w.line(f"if (x > y) {array.at('l')} = y, {array.at('l ^ s')} = x;")
        w.barrier(array)
    w.mix(array.load("l"))


def broadcast(w):
    array, leader = w.array(1), w.chance.choice([0, 0, w.items - 1, w.chance.randrange(w.items)])
    several = [f"l / 2 == {leader // 2}", *[f"l % 64 == {leader % 32}"] * (w.items > 64)]
    guard = w.site(f"l == {leader}", (WRITE_WRITE, w.chance.choice(several)))
    w.line(f"if ({guard}) {array.at('0', _group(w, array, WRITE_WRITE))} = {array.value('v')};")
    w.barrier(array)
    w.mix(array.load("0"))


def _atomic(w, element):
    """Update an element atomically."""
    function, plain = w.chance.choice(
        [
            ("inc(&{0})", "{0}++"),
            ("add(&{0}, v >> 20)", "{0} += v >> 20"),
            ("sub(&{0}, 3)", "{0} -= 3"),
            ("xor(&{0}, v)", "{0} ^= v"),
            ("max(&{0}, v)", "{0} = max({0}, v)"),
        ]
    )
    update = f"atomic_{function};".format(element)
    return w.site(
        update,
        (LOST_UPDATE, f"{plain};".format(element)),
        (LOAD_AND_ATOMIC, f"{update} v += {element};"),
    )


def histogram(w):
    """Count for the workgroup, then add to the grid's counts."""
    bins = w.array(w.chance.choice([1, 4, 16, 40]), ["uint"])
    totals = w.buffer("uint", bins.length, zeros=True)
    w.line(f"if (l < {bins.length}) {bins.at('l')} = 0;")
    w.barrier(bins)
    with w.inside(f"for (uint j = 0; j < {w.chance.choice(['1', '2', '1 + l % 3'])}; j++)"):
        w.line(_atomic(w, bins.at(f"(v >> 8) % {bins.length}")))
        w.mix("j")
    w.barrier(bins)
    with w.inside(f"if (l < {bins.length})"):
        w.mix(bins.load("l"))
        w.line(_atomic(w, f"{totals}[l]"))


def grid_total(w):
    total = w.buffer("uint", 4, zeros=True)
    with w.inside(f"if ({w.chance.choice(['l == 0', 'l % 64 == 0', w.condition()])})"):
        w.line(_atomic(w, f"{total}[{w.chance.choice(['0', 'g / 2', 'l % 4'])}]"))
    w.line(w.site("", (STORE_AND_ATOMIC, f"if (i == 1) {total}[0] = v;")))


def compaction(w):
    """Append to a list, at places that a counter hands out."""
    count, kept = w.buffer("uint", 1, zeros=True), w.buffer("uint", w.items * w.groups)
    slot = w.site(f"atomic_inc({count})", (LOST_UPDATE, f"{count}[0]++"))
    w.line(f"if ({w.condition()}) {kept}[{slot}] = v;")


def grid_stride(w):
    type, grid = w.chance.choice(SCALARS), w.items * w.groups
    length = w.chance.randrange(grid, 3 * grid)
    name = w.buffer(type, length)
    stride = w.site(grid, (LOST_UPDATE, w.chance.choice([w.items, grid - 1])))
    with w.inside(f"for (uint j = i; j < {length}; j += {stride})"):
        distance = w.chance.choice([1, 64, w.items])
        source = w.site("j", (READ_WRITE, f"(j + {distance}) % {length}"))
        w.line(f"{name}[j] = {name}[{source}] * 3 + v;")


def vote(w):
    """Many work-items store the same value: first for their workgroup, then for the grid."""
    flag, found = w.array(1), w.buffer(w.chance.choice(SCALARS), 8, zeros=True)
    w.line(f"if (l == 0) {flag.at('0')} = {flag.value('0')};")
    w.barrier(flag)
    value = flag.value(w.site("g + 1", (WRITE_WRITE, w.chance.choice(["l + 1", "v"]))))
    w.line(f"if ({w.condition()}) {flag.at('0')} = {value};")
    w.barrier(flag)
    w.mix(flag.load("0"))
    value = w.site(w.chance.choice(["1", f"{w.input}[v % 8]"]), (WRITE_WRITE, "g + 1"))
    w.line(f"if ({w.condition()}) {found}[v % 8] = {value};")
    w.line(w.site("", (READ_WRITE, f"v += {found}[l % 8];")))


STEPS = [exchange, exchange, tiles, update_in_place, reduction, scan, sorting_network, broadcast]
STEPS += [histogram, grid_total, compaction, grid_stride, vote]
