"""Between gcnsim's modules and the code objects in them. Only this file looks inside a module."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gcnsim import Kernel, Module, Run
from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError

Rewriter = Callable[[CodeObject, Iterable[str]], CodeObject]


def code_of(kernel: Kernel) -> CodeObject:
    return kernel.code


def rewrite_module(module: Module, names: Iterable[str] | None, rewrite: Rewriter) -> Module:
    """With `names`, only the objects that hold those kernels are kept, and those that they need."""
    kernels = module.kernels.values() if names is None else [module[name] for name in names]
    chosen: dict[CodeObject, set[str]] = {}
    for kernel in kernels:
        chosen.setdefault(kernel.code, set()).add(kernel.name)
    if not chosen:
        raise CodeObjectError(f"{module.objects[0].origin}: there is no kernel to instrument")
    kept = module.objects if names is None else _with_dependencies(module, chosen)

    from gcnsim.progress import progress_bar  # which is slow to import

    def counted(code: CodeObject) -> Iterator[str]:
        for name in filter(chosen[code].__contains__, code.kernels):
            yield name
            bar.update()

    with progress_bar(total=sum(map(len, chosen.values())), unit="kernel", delay=1) as bar:
        return module.with_objects(
            [rewrite(code, counted(code)) if code in chosen else code for code in kept]
        )


def _with_dependencies(module: Module, roots: Iterable[CodeObject]) -> list[CodeObject]:
    needed = set()
    pending = list(roots)
    while pending:
        code = pending.pop()
        if code in needed:
            continue
        needed.add(code)
        for name in {each.symbol for each in code.relocations if each.symbol_address is None}:
            exporter = next((each for each in module.objects if _exports(each, name)), None)
            pending += [exporter] if exporter else []
    return [code for code in module.objects if code in needed]


def _exports(code: CodeObject, name: str) -> bool:
    return bool(name) and name in code.symbols and code.symbols[name].exported


def read_variable(kernel: Kernel, run: Run, name: str) -> np.ndarray | None:
    """The variable of the kernel's own object. Objects may repeat a name: the second is name#2."""
    objects = kernel.module.objects
    earlier = sum(name in code.symbols for code in objects[: objects.index(kernel.code)])
    key = f"{name}#{earlier + 1}" if earlier else name
    return run.globals[key] if key in set(run.globals) else None
