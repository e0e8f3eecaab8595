"""The error for code that cannot be analysed or rewritten safely."""

from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError


class Refusal(CodeObjectError):
    """A reason to give up on some code, and where. Whoever catches it adds what was attempted."""

    def __init__(self, cause: str, pc: int | None = None) -> None:
        super().__init__(cause)
        self._pc = pc

    def explained(self, attempt: str, code: CodeObject) -> CodeObjectError:
        place = "" if self._pc is None else f" at {code.locate(self._pc)}"
        return CodeObjectError(f"{attempt}{place}: {self}")
