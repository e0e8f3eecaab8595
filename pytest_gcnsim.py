"""gcnsim's pytest plugin.

Every test run in the environment loads it. It therefore stands outside the package, whose import
would bring in NumPy.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gcnsim import Run


@pytest.fixture(scope="session")
def checked_launch() -> "Callable[..., Run]":
    """`checked_launch(kernel, *arguments, **keywords)` launches under gcnsim's checker.

    A finding fails the test with its report. A fault is raised as `gcnsim.KernelFault`.
    """
    from gcnsim import Error, Kernel, KernelFault, LaunchError

    def checked(kernel: Kernel, *arguments: Any, **options: Any) -> "Run":
        __tracebackhide__ = True
        if not isinstance(kernel, Kernel):
            raise LaunchError(
                'checked_launch takes a kernel, such as module["name"], then its arguments'
            )
        try:
            options["check"] = options.get("check") or True
            run = kernel.launch(*arguments, **options)
        except Error as error:
            if isinstance(error, KernelFault):
                for finding in error.findings:
                    error.add_note(f"before that, {finding}")
                if error.stdout:
                    error.add_note(f"the kernel had printed:\n{error.stdout}")
            raise error.with_traceback(None) from None
        if run.findings:
            pytest.fail("\n".join(map(str, run.findings)))
        return run

    return checked


@pytest.fixture
def triton_driver(request: pytest.FixtureRequest) -> Iterator[Any]:
    """Let Triton's `kernel[grid](...)` run on the simulator. A finding raises `CheckError`.

    The processor is gfx908, or the fixture's parameter if it is given one indirectly.
    """
    import gcnsim

    with gcnsim.triton_driver(getattr(request, "param", None)) as driver:
        yield driver
