"""The one way in which a stage of the pipeline gives up."""

from gcnsim.errors import CodeObjectError


class Refusal(CodeObjectError):
    """What cannot be rewritten safely. The pipeline adds the object, the kernel and the place."""

    def __init__(self, cause: str, pc: int | None = None) -> None:
        super().__init__(cause)
        self.pc = pc
