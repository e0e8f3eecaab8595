"""The host's side of printf, device malloc and other hostcalls."""

from collections.abc import Callable, Mapping
from typing import Any

from gcnsim.codeobject import CodeObject
from gcnsim.runtime.memory import Memory


class Host:
    def __init__(
        self, code: CodeObject, memory: Memory, services: Mapping[int, Callable[..., Any]]
    ) -> None:
        pass

    def address_for(self, hidden_argument: str) -> int:
        return 0

    def serve(self) -> bool:
        return False

    def stdout(self) -> str:
        return ""
