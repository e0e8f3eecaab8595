"""The host's side of printf, assert, device malloc and the user's own services."""

from gcnsim.device.hostcall.heap import allocator_variables_restored, heap_of
from gcnsim.device.hostcall.host import Host
from gcnsim.device.hostcall.logs import HostLogs
from gcnsim.device.hostcall.services import user_services
from gcnsim.device.hostcall.supervision import Report, execute

__all__ = [
    "Host",
    "HostLogs",
    "Report",
    "allocator_variables_restored",
    "execute",
    "heap_of",
    "user_services",
]
