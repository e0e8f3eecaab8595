"""Compiles the kernels of triton_kernels.py, with no GPU."""

import importlib

import gcnsim
from tests.support import oracles


def compiled(name, types, warps=4, hints=(), debug=False, target="gfx908", options=(), **constants):
    """`types` has one for each parameter that is not among the `constants`.

    A type that ends in ":16" promises a multiple of 16, as Triton's own launcher does when it
    sees one, and so gets wide loads and stores. A pointer that ends in ":16:32" is also small
    enough for buffer instructions.
    """
    triton = oracles.package("triton")
    function = getattr(importlib.import_module("tests.libraries.triton_kernels"), name)
    signature, hints, types = {}, dict(hints), iter(types)
    for n, parameter in enumerate(function.arg_names):
        signature[parameter] = kind = "constexpr" if parameter in constants else next(types)
        if ":16" in kind:
            signature[parameter], *numbers = kind.split(":")
            names = "tt.divisibility", "tt.pointer_range"
            hints[n,] = [[name, int(each)] for name, each in zip(names, numbers, strict=False)]
    return triton.compile(
        triton.compiler.ASTSource(function, signature, constants, hints),
        target=triton.backends.compiler.GPUTarget("hip", target, 64),
        options={"num_warps": warps, "debug": debug, **dict(options)},
    )


def kernel_of(name, *arguments, **keywords):
    return gcnsim.load(compiled(name, *arguments, **keywords))[name]
