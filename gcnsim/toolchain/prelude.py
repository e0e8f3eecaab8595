"""Writes the prelude, the text that is included ahead of a user's source."""

import re
from collections.abc import Iterable

# Parsing all of OpenCL's thousands of overloads takes over a second, so a header is included only
# for a source that names something in it.
_OPENCL_HEADERS = {
    "integers.h": r"abs|abs_diff|\w+_sat|\w+_hi|r?hadd|c[lt]z|clamp|min|max|m\w+24|popcount|rotate"
    r"|upsample",
    "floats.h": r"(half_|native_|fast_)\w+|a?(sin|cos|tan)\w*|exp\w*|log\w*|pow\w?|r?sqrt|cbrt"
    r"|erfc?|hypot|f(abs|dim|loor|ma|max|min|mod|ract|rexp)|ceil|rint|round|trunc|copysign|ldexp"
    r"|modf|mad|(min|max)(mag)?|clamp|mix|sign|(smooth)?step|degrees|radians|dot|cross|length"
    r"|distance|normalize",
    "relational.h": r"is[a-z]+|signbit|any|all|(bit)?select|shuffle2?",
    "conversions.h": r"convert_\w+",
    "transfers.h": r"v(load|store)\w+|async_work_group_\w+|wait_group_events|prefetch",
    "subgroups.h": r"\w*sub_group\w+",
    "printf.h": r"printf",
}


def opencl_headers(source: str) -> list[str]:
    """Return those of our own headers that a preprocessed OpenCL C source needs."""
    return ["opencl/workitems.h"] + [
        f"opencl/{header}"
        for header, names in _OPENCL_HEADERS.items()
        if re.search(rf"\b(?:{names})\b", source)
    ]


def prelude(headers: Iterable[str], user_macros: Iterable[str]) -> str:
    """Return text that includes the headers, shielded from a macro such as -Dn=64."""
    hidden = [name for name in user_macros if name[0].islower()]
    lines = [f'#pragma push_macro("{name}")\n#undef {name}' for name in hidden]
    lines += [f"#include <{header}>" for header in headers]
    lines += [f'#pragma pop_macro("{name}")' for name in hidden]
    return "\n".join(lines) + "\n"
