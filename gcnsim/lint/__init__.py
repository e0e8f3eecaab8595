"""Check machine code over every path, without a launch."""

from collections.abc import Iterable

from gcnsim.api.module import Kernel, Module
from gcnsim.lint.report import LintReport as LintReport


def lint(
    subject: Module | Kernel | Iterable[Kernel],
    *,
    ignore: Iterable[str] | str = (),
    workers: int | None = None,
    progress: bool = False,
) -> LintReport:
    """Return the findings that need no launch, in a module or in some kernels and their callees.

    `ignore` is as for a launch. A large library is shared among `workers` processes, by default
    one for each core. With `progress`, a terminal shows a bar.
    """
    from gcnsim.lint.driver import lint_all  # which only those who lint pay for

    return lint_all(subject, ignore, workers, progress)
