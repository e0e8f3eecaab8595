"""The last step of a load or store: move data through `wave.pointers`, whatever memory it is in.

Dwords move in pairs where they can. Compilers make a 64-bit atomic load or store of a plain one,
so another host thread must never see half of it.
"""

from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.handlers import procedure
from gcnsim.semantics.primitives import address_of, copy_bytes, load, store
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, Wave
from gcnsim.semantics.types import Row, Type, i8, i16, u8, u16, u32, u64


def _define_load(name: str, kind: Type, count: int) -> None:
    size, last = kind.bitwidth // 8 * count, count - 1

    @procedure(f"load_{name}")
    def load_lanes(wave: Wave, result: Row) -> None:
        lanes = wave.lanes
        if size == 4 and wave.dense:
            copy_bytes(address_of(result), wave.pointers[0], ROW_BYTES)
            return
        for lane in range(LANES):
            if lanes == ALL_LANES or has_lane(lanes, lane):
                pointer = wave.pointers[lane]
                for n in range(0, last, 2):
                    pair = load(u64, pointer + 4 * n)
                    result[n * LANES + lane], result[(n + 1) * LANES + lane] = pair, pair >> 32
                if count % 2:
                    result[last * LANES + lane] = load(kind, pointer + 4 * last)


def _define_store(name: str, kind: Type, count: int) -> None:
    size, last = kind.bitwidth // 8 * count, count - 1

    @procedure(f"store_{name}")
    def store_lanes(wave: Wave, data: Row) -> None:
        lanes = wave.lanes
        wave.changed_memory = True
        if size == 4 and wave.dense:
            copy_bytes(wave.pointers[0], address_of(data), ROW_BYTES)
            return
        for lane in range(LANES):
            if lanes == ALL_LANES or has_lane(lanes, lane):
                pointer = wave.pointers[lane]
                for n in range(0, last, 2):
                    pair = data[(n + 1) * LANES + lane] << 32 | data[n * LANES + lane]
                    store(u64, pointer + 4 * n, pair)
                if count % 2:
                    store(kind, pointer + 4 * last, data[last * LANES + lane])


for _name, _kind in {"u8": u8, "i8": i8, "u16": u16, "i16": i16}.items():
    _define_load(_name, _kind, 1)
for _name, _kind in {"b8": u8, "b16": u16}.items():
    _define_store(_name, _kind, 1)
for _count in (1, 2, 3, 4):
    _define_load(f"b{32 * _count}", u32, _count)
    _define_store(f"b{32 * _count}", u32, _count)
