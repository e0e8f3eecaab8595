"""What the manual says that the vector unit does with integers and bits."""

import operator

from tests.opcodes.alu.operation import define, each, fields, joined, saturated, signed


def first_one(bits):
    return (bits & -bits).bit_length() - 1


def leading_zeros(bits, width):
    return width - bits.bit_length() if bits else -1


def leading_signs(number, width):
    return leading_zeros(~number if number < 0 else number, width)


def reversed_bits(bits, width):
    return int(f"{bits:0{width}b}"[::-1], 2)


def extract(number, offset, width, is_signed):
    field = number >> offset & (1 << width) - 1
    return signed(field, width) if is_signed and width else field


def mad(a, b, c):
    return a * b + c


def with_carry(function):
    return lambda *sources: (function(*sources), not 0 <= function(*sources) < 2**32)


def differences(a, b):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


def masked_differences(a, reference):
    return sum(abs(x - y) for x, y in zip(a, reference, strict=True) if y)


def sliding(measure):
    return lambda a, b, sums: [measure(a[n : n + 4], b) + sums[n] for n in range(4)]


def dot(a, b, c):
    return sum(map(operator.mul, a, b)) + c


def permute(high, low, selectors):
    data = fields(high << 32 | low, 8, 8)
    choices = [*data, *(0xFF * (byte >> 7) for byte in data[1::2]), 0, 0xFF]
    return joined([choices[min(selector, 13)] for selector in selectors], 8)


def ones_below(bits, lane):
    return (bits % (1 << lane)).bit_count()


define("mov_b32 mov_b64", "T = T", lambda a: a)
define("prng_b32", "T = T", lambda a: a << 1 ^ 197 * (a >> 31))
define("lshl_add_u64", "b64 = T u32 T", lambda a, n, b: (a << (n % 8 if n % 8 <= 4 else 0)) + b)
for kind in "iu":
    define(
        f"ashr_pk_{kind}8_i32",
        "b16 = T T u32",
        lambda a, b, n, kind=kind: joined([saturated(x >> n % 32, kind, 8) for x in (a, b)], 8),
        keeps_other_half=True,
    )
define("cndmask_b32", "T = T T mask", lambda a, b, bit: b if bit else a)
define("not_b32", "T = T", operator.invert)
define("and_b32", "T = T T", operator.and_)
define("or_b32", "T = T T", operator.or_)
define("xor_b32", "T = T T", operator.xor)
define("xnor_b32", "T = T T", lambda a, b: ~(a ^ b))
define("or3_b32", "T = T T T", lambda a, b, c: a | b | c)
define("and_or_b32", "T = T T T", lambda a, b, c: a & b | c)
define("bfi_b32", "T = T T T", lambda mask, a, b: mask & a | ~mask & b)
define("bfm_b32", "T = T T", lambda width, offset: 2 ** (width % 32) - 1 << offset % 32)
define("bfe_u32", "T = T u32 u32", lambda a, at, width: extract(a, at % 32, width % 32, False))
define("bfe_i32", "T = T u32 u32", lambda a, at, width: extract(a, at % 32, width % 32, True))
define("bfrev_b32", "T = T", lambda a: reversed_bits(a, 32))
define("ffbl_b32", "b32 = T", first_one)
define("ffbh_u32", "b32 = T", lambda a: leading_zeros(a, 32))
define("ffbh_i32", "b32 = T", lambda a: leading_signs(a, 32))
define("bcnt_u32_b32", "b32 = T u32", lambda a, b: a.bit_count() + b)
define("mbcnt_lo_u32_b32", "b32 = T u32 lane", lambda a, b, lane: ones_below(a, lane) + b)
define("mbcnt_hi_u32_b32", "b32 = T u32 lane", lambda a, b, lane: ones_below(a << 32, lane) + b)
define("alignbit_b32", "T = T T T", lambda a, b, n: (a << 32 | b) >> n % 32)
# CDNA1's manual takes five bits of the count. CDNA3's, and Mesa's trials, take two.
define("alignbyte_b32", "T = T T T", lambda a, b, n: (a << 32 | b) >> n % 4 * 8)
define("perm_b32", "T = T T 4u8", permute)

for width in (16, 32, 64):
    signature = f"b{width} = u{min(width, 32)} T"
    define(f"lshlrev_b{width}", signature, lambda n, a, width=width: a << n % width)
    define(f"lshrrev_b{width} ashrrev_i{width}", signature, lambda n, a, w=width: a >> n % w)
define("pk_lshlrev_b16", "2b16 = 2u16 2T", each(lambda n, a: a << n % 16))
define("pk_lshrrev_b16 pk_ashrrev_i16", "2b16 = 2u16 2T", each(lambda n, a: a >> n % 16))
define("lshl_add_u32", "b32 = T T T", lambda a, n, b: (a << n % 32) + b)
define("add_lshl_u32", "b32 = T T T", lambda a, b, n: a + b << n % 32)
define("lshl_or_b32", "T = T T T", lambda a, n, b: a << n % 32 | b)

define("add_u32 add_i32 add_u16", "T = T T", operator.add)
define("sub_u32 sub_i32 sub_u16", "T = T T", operator.sub)
define("subrev_u32 subrev_u16", "T = T T", lambda a, b: b - a)
define("add_i16", "T = T T", operator.add, keeps_other_half=True)
define("sub_i16", "T = T T", operator.sub, keeps_other_half=True)
define("add3_u32", "b32 = T T T", lambda a, b, c: a + b + c)
define("xad_u32", "b32 = T T T", lambda a, b, c: (a ^ b) + c)
define("add_co_u32", "T mask = T T", with_carry(operator.add))
define("sub_co_u32", "T mask = T T", with_carry(operator.sub))
define("subrev_co_u32", "T mask = T T", with_carry(lambda a, b: b - a))
define("addc_co_u32", "T mask = T T mask", with_carry(lambda a, b, carry: a + b + carry))
define("subb_co_u32", "T mask = T T mask", with_carry(lambda a, b, borrow: a - b - borrow))
define("subbrev_co_u32", "T mask = T T mask", with_carry(lambda a, b, borrow: b - a - borrow))

define("mul_lo_u16", "T = T T", operator.mul)
define("mul_lo_u32", "b32 = T T", operator.mul)
define("mul_u32_u24", "u32 = T T", operator.mul)
define("mul_i32_i24", "i32 = T T", operator.mul)
define("mul_hi_u32 mul_hi_i32 mul_hi_u32_u24 mul_hi_i32_i24", "b32 = T T", lambda a, b: a * b >> 32)
define("mad_u32_u24 mad_u32_u16", "u32 = T T u32", mad)
define("mad_i32_i24 mad_i32_i16", "i32 = T T i32", mad)
define("mad_legacy_u16 mad_legacy_i16", "T = T T T", mad)
define("mad_u16 mad_i16", "T = T T T", mad, keeps_other_half=True)
# The mask is bit 64 of the sum, which for the signed opcode is its sign.
define("mad_u64_u32", "u64 mask = T T u64", lambda *s: (mad(*s), mad(*s) >> 64 & 1))
define("mad_i64_i32", "i64 mask = T T i64", lambda *s: (mad(*s), mad(*s) >> 64 & 1))

for type in ("i16", "u16", "i32", "u32"):
    define(f"min_{type}", "T = T T", min)
    define(f"max_{type}", "T = T T", max)
    for name, place in (("min3", 0), ("med3", 1), ("max3", 2)):
        define(
            f"{name}_{type}",
            "T = T T T",
            lambda *three, place=place: sorted(three)[place],
            keeps_other_half=type.endswith("16"),
        )

for name, function in (("add", operator.add), ("sub", operator.sub), ("min", min), ("max", max)):
    define(f"pk_{name}_i16 pk_{name}_u16", "2T = 2T 2T", each(function))
define("pk_mul_lo_u16", "2T = 2T 2T", each(operator.mul))
define("pk_mad_i16 pk_mad_u16", "2T = 2T 2T 2T", each(mad))

for count, width in ((2, 16), (4, 8), (8, 4)):
    define(f"dot{count}_u32_u{width}", f"u32 = {count}T {count}T u32", dot)
    define(f"dot{count}_i32_i{width}", f"i32 = {count}T {count}T i32", dot)
    define(f"dot{count}c_i32_i{width}", f"i32 = {count}T {count}T old", dot)

define("lerp_u8", "4T = 4T 4T 4T", each(lambda a, b, up: (a + b + up % 2) // 2))
define("sad_u8", "u32 = 4T 4T u32", lambda a, b, c: differences(a, b) + c)
define("sad_hi_u8", "u32 = 4T 4T u32", lambda a, b, c: (differences(a, b) << 16) + c)
define("sad_u16", "u32 = 2T 2T u32", lambda a, b, c: differences(a, b) + c)
define("sad_u32", "T = T T T", lambda a, b, c: abs(a - b) + c)
define("msad_u8", "u32 = 4T 4T u32", lambda a, b, c: masked_differences(a, b) + c)
define("qsad_pk_u16_u8", "4u16 = 8T 4T 4u16", sliding(differences))
define("mqsad_pk_u16_u8", "4u16 = 8T 4T 4u16", sliding(masked_differences))
define("mqsad_u32_u8", "4u32 = 8T 4T 4u32", sliding(masked_differences))

define("sat_pk_u8_i16", "b32 = 2T", lambda pair: joined([saturated(x, "u", 8) for x in pair], 8))
define("cvt_pk_u16_u32", "2u16 = T T", lambda *pair: [saturated(x, "u", 16) for x in pair])
define("cvt_pk_i16_i32", "2i16 = T T", lambda *pair: [saturated(x, "i", 16) for x in pair])

RELATIONS = {
    "f": lambda a, b: False,
    "t": lambda a, b: True,
    **{name: getattr(operator, name) for name in ("lt", "eq", "le", "gt", "ne", "ge")},
}
for name, relation in RELATIONS.items():
    for type in ("i16", "u16", "i32", "u32", "i64", "u64"):
        define(f"cmp_{name}_{type} cmpx_{name}_{type}", "mask = T T", relation)
