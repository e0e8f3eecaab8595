"""One launch's link to the host: the buffers behind its hidden arguments, and their services."""

import threading
from collections.abc import Iterable, Mapping
from functools import partial

from gcnsim.codeobject import CodeObject
from gcnsim.device.hostcall import printf_buffer
from gcnsim.device.hostcall.heap import Heap
from gcnsim.device.hostcall.hip_printf import Messages
from gcnsim.device.hostcall.logs import HostLogs
from gcnsim.device.hostcall.output import Output
from gcnsim.device.hostcall.packets import Packets
from gcnsim.device.hostcall.printf_buffer import PrintfBuffer, RecordPrinter
from gcnsim.device.hostcall.replies import BadRequest
from gcnsim.device.hostcall.services import RocmService, Service, refuse
from gcnsim.device.memory.buffers import Buffer, RuntimeAddresses


class Host:
    """Serves one launch's hostcalls. `code` is every object that the kernel can reach."""

    def __init__(
        self,
        code: Iterable[CodeObject],
        heap: Heap,
        services: Mapping[int, Service],
        wave_slots: int,
        addresses: RuntimeAddresses,
        logs: HostLogs,
    ) -> None:
        self._code, self._heap, self._wave_slots = [*code], heap, wave_slots
        self._user_services, self.logs = services, logs
        self._tool: Host | None = None
        self._addresses, self._output = addresses, Output()
        self._services: dict[int, Service] = {
            RocmService.FUNCTION_CALL: logs,
            RocmService.PRINTF: Messages(self._output),
            RocmService.DEVMEM: heap.devmem,
            **services,
        }
        self._packets: Packets | None = None
        self._printf_buffer: PrintfBuffer | None = None
        self._calls = 0
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self.buffers: list[Buffer] = []
        self.grid_state: Buffer | None = None  # of a cooperative launch

    def address_for(self, hidden_argument: str) -> int:
        """Return a hidden argument's pointer, or null, and add what it points at to `buffers`."""
        match hidden_argument:
            case "hidden_hostcall_buffer":
                self._packets = self._packets or Packets(self._wave_slots, self._addresses)
                buffer = self._packets.buffer
            case "hidden_printf_buffer":
                self._printf_buffer = self._printf_buffer or PrintfBuffer(self._addresses)
                buffer = self._printf_buffer.buffer
            case "hidden_heap_v1":
                buffer = self._heap.tables()
            case "hidden_multigrid_sync_arg" if self.grid_state:
                buffer = self.grid_state
            case _:
                return 0
        self.buffers.append(buffer)
        return buffer.address

    def for_a_tool(self) -> "Host":
        """Return a second host with its own buffers and output, which is served along with this."""
        common = self._code, self._heap, self._user_services, self._wave_slots
        self._tool = Host(*common, RuntimeAddresses(self._addresses.taken), self.logs)
        return self._tool

    def serve(self) -> bool:
        """Answer the ready packets, and say whether there were any. Waves may be running."""
        return bool(self._tool and self._tool.serve()) | self._serve_own()

    def _serve_own(self) -> bool:
        if not self._packets:
            return False
        with self._lock:
            if self._failure:  # other threads' waves run on for a moment
                raise self._failure
            try:
                ready = self._packets.take_ready()
                self._calls += len(ready)
                for packet in ready:
                    service = self._services.get(packet.service) or partial(refuse, packet.service)
                    self._packets.answer(packet, service)
            except BaseException as error:
                self._failure = error
                raise
        return bool(ready)

    def finish(self, interrupted: bool) -> None:
        """Print the buffered records, once no wave runs.

        If the waves were interrupted, that matters more than a record that they left half written.
        """
        if self._tool:
            self._tool.finish(interrupted)
        if not self._printf_buffer:
            return
        overflowed, records = self._printf_buffer.overflowed, self._printf_buffer.close()
        self._printf_buffer = None
        if records:
            metadata = (entry for code in self._code for entry in code.printf_formats)
            try:
                RecordPrinter(metadata, self._output).print_all(records, interrupted)
            except BadRequest:
                if not interrupted and not overflowed:
                    raise
        if overflowed:
            raise BadRequest(f"the printf buffer of {printf_buffer.CAPACITY >> 20} MiB is full")

    @property
    def calls(self) -> int:
        return self._calls + (self._tool.calls if self._tool else 0)

    @property
    def own_stdout(self) -> str:
        return self._output.text

    @property
    def stdout(self) -> str:
        return self.own_stdout + (self._tool.stdout if self._tool else "")
