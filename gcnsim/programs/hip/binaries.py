"""The code that a process has loaded: fat binaries that it registered, and modules."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gcnsim import codeobject
from gcnsim.api.module import Module, for_one_device
from gcnsim.codeobject import CodeObject, KernelInfo
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.containers import bundles
from gcnsim.device.loader import declared_variables
from gcnsim.errors import CodeObjectError, Error
from gcnsim.programs.code import ProgramCode
from gcnsim.programs.hip.errors import HipError, Unsupported, require
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.process.call_sites import ProcessMap
from gcnsim.programs.process.channel import Connection, Unmapped
from gcnsim.programs.process.executable import choose_target
from gcnsim.programs.session import Session

_LARGEST_IMAGE = 1 << 31
_WRAPPER_MAGIC = b"FPIH"


@dataclass(eq=False)
class DeviceFunction(Handled):
    """A kernel."""

    error = "InvalidHandle"

    code: ProgramCode
    name: str
    host_address: int = 0  # of its stub, if it was registered

    @cached_property
    def info(self) -> KernelInfo:
        return self.code.original.kernels[self.name]


class DeviceVariable(NamedTuple):
    """Where a variable is."""

    address: int
    size: int


@dataclass(eq=False)
class HipModule(Handled):
    """One code object."""

    error = "InvalidHandle"

    code: ProgramCode
    functions: dict[str, DeviceFunction] = field(default_factory=dict)
    managed: dict[str, DeviceVariable] = field(default_factory=dict)

    def function(self, name: str, error: str) -> DeviceFunction:
        require(name in self.code.original.kernels, error)
        return self.functions.setdefault(name, DeviceFunction(self.code, name))

    def variable(self, name: str, error: str) -> DeviceVariable:
        module, code = self.code.module, self.code.loaded
        module.lifetime.start(code, {"check": False})
        if name in self.managed:
            return self.managed[name]
        for symbol in declared_variables(code):
            if symbol.name == name:
                return DeviceVariable(module.images.load(code).base + symbol.address, symbol.size)
        raise HipError(error)

    def point_at(self, name: str, storage: DeviceVariable) -> None:
        """Tell the code where the value of a `__managed__` variable is."""
        self.managed[name] = storage
        if pointer := self.code.loaded.symbols.get(name):
            image = self.code.module.images.load(self.code.loaded)
            struct.pack_into("<Q", image.memory.data, pointer.address, storage.address)


class Binaries:
    """Loads a process's code, each piece when it is first used."""

    def __init__(self, session: Session, module: Module, process: ProcessMap) -> None:
        self._session, self._module, self._process = session, module, process
        self._registered: dict[int, HipModule] = {}  # by fat binary
        self._symbols: dict[int, tuple[HipModule, str]] = {}  # by the host's address
        self._registrations = -1
        self.managed: dict[int, dict[str, DeviceVariable]] = {}  # by fat binary

    def note_registrations(self, count: int) -> None:
        """A library has been loaded if this has grown, perhaps where another one was."""
        if count > self._registrations:
            self._registrations = count
            self._symbols.clear()
            self._process.refresh()

    def function(self, connection: Connection, host_address: int) -> DeviceFunction:
        module, name = self._symbol(connection, host_address, "InvalidDeviceFunction")
        function = module.function(name, "InvalidDeviceFunction")
        function.host_address = host_address
        return function

    def variable(self, connection: Connection, host_address: int) -> DeviceVariable:
        every = (each for named in self.managed.values() for each in named.values())
        if managed := next((each for each in every if each.address == host_address), None):
            return managed
        module, name = self._symbol(connection, host_address, "InvalidSymbol")
        return module.variable(name, "InvalidSymbol")

    def load_file(self, path: Path) -> HipModule:
        require(path.is_file(), "FileNotFound")
        return self._load(path, path.name)

    def load_image(self, connection: Connection, address: int) -> HipModule:
        if connection.read(address, 4) == _WRAPPER_MAGIC:
            (address,) = connection.unpack(address + 8, "<Q")
        size = _size_of_image(connection, address)
        require(size <= _LARGEST_IMAGE, "InvalidImage")
        mapping = self._process.mapping_at(address)
        name = Path(mapping.name).name if mapping and mapping.name[:1] == "/" else "a module"
        return self._load(connection.read(address, size), name)

    def reset(self) -> None:
        """Unload what was registered, so that its variables start afresh."""
        for module in self._registered.values():
            module.code.unload()
        self._registered.clear()
        self._symbols.clear()

    def _symbol(self, connection: Connection, address: int, error: str) -> tuple[HipModule, str]:
        if address not in self._symbols:
            if not (found := connection.find(address) if address else None):
                raise HipError(error)
            if found.binary not in self._registered:
                module = self._registered[found.binary] = self.load_image(connection, found.image)
                for name, storage in self.managed.get(found.binary, {}).items():
                    module.point_at(name, storage)
            self._symbols[address] = self._registered[found.binary], found.name
        return self._symbols[address]

    def _load(self, source: Path | bytes, name: str) -> HipModule:
        session = self._session
        try:
            objects = codeobject.read(source)
            targets = [each.target for each in objects]
        except CodeObjectError as error:
            session.report.remark(f"{name} could not be loaded: {error}")
            raise HipError("InvalidImage") from None
        try:
            session.settle(target := choose_target(name, targets, session.target))
        except Error as error:
            session.report.add_error(str(error))
            raise HipError("NoBinaryForGpu") from None
        code = for_one_device([each for each in objects if each.target.runs_on(target)], target)[0]
        own = CodeObject(bytes(code.data), name, bundled=True)  # which frees the other chips' code
        return HipModule(session.load(self._module, own))


def _size_of_image(connection: Connection, address: int) -> int:
    """HIP is given no size, so the headers must tell."""
    start = connection.read(address, len(bundles.MAGIC))
    if start.startswith(e.MAGIC):
        table, count = connection.unpack(address + 40, "<Q12xH")
        sections = struct.iter_unpack("<4xI16x2Q24x", connection.read(address + table, 64 * count))
        ends = (offset + size for kind, offset, size in sections if kind != e.SHT_NOBITS)
        return max([table + 64 * count, *ends])
    if start.startswith(bundles.COMPRESSED_MAGIC):
        if (version := start[4]) < 2:
            raise Unsupported("a compressed bundle of version 1, which does not state its size,")
        return int.from_bytes(start[8 : 12 if version == 2 else 16], "little")
    require(start == bundles.MAGIC, "InvalidImage")
    position = end = len(start) + 8
    for _ in range(connection.unpack(address + len(start), "<Q")[0]):
        offset, size, id_size = connection.unpack(address + position, "<3Q")
        position += 24 + id_size
        if position > bundles.MAX_DIRECTORY_SIZE:
            raise Unmapped(address)
        end = max(end, position, offset + size)
    return end
