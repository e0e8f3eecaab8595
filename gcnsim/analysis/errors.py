"""The one way in which a stage of the pipeline gives up."""

from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError


class Refusal(CodeObjectError):
    """What cannot be rewritten safely. Whoever catches it says what was being attempted."""

    def __init__(self, cause: str, pc: int | None = None) -> None:
        super().__init__(cause)
        self._pc = pc

    def explained(self, attempt: str, code: CodeObject) -> CodeObjectError:
        place = "" if self._pc is None else f" at {code.locate(self._pc)}"
        return CodeObjectError(f"{attempt}{place}: {self}")
