"""HIP's error codes."""

import re

# Each line has a code, and then the names of that one and those that follow it.
_CODES = """
    1 InvalidValue OutOfMemory NotInitialized Deinitialized ProfilerDisabled ProfilerNotInitialized
    7 ProfilerAlreadyStarted ProfilerAlreadyStopped InvalidConfiguration
    12 InvalidPitchValue InvalidSymbol
    17 InvalidDevicePointer
    21 InvalidMemcpyDirection
    35 InsufficientDriver
    52 MissingConfiguration PriorLaunchFailure
    98 InvalidDeviceFunction
    100 NoDevice InvalidDevice
    200 InvalidImage InvalidContext ContextAlreadyCurrent
    205 MapFailed UnmapFailed ArrayIsMapped AlreadyMapped NoBinaryForGpu AlreadyAcquired NotMapped
    212 NotMappedAsArray NotMappedAsPointer ECCNotCorrectable UnsupportedLimit ContextAlreadyInUse
    217 PeerAccessUnsupported InvalidKernelFile InvalidGraphicsContext
    300 InvalidSource FileNotFound SharedObjectSymbolNotFound SharedObjectInitFailed OperatingSystem
    400 InvalidHandle IllegalState
    500 NotFound
    600 NotReady
    700 IllegalAddress LaunchOutOfResources LaunchTimeOut
    704 PeerAccessAlreadyEnabled PeerAccessNotEnabled
    708 SetOnActiveProcess ContextIsDestroyed Assert
    712 HostMemoryAlreadyRegistered HostMemoryNotRegistered
    719 LaunchFailure CooperativeLaunchTooLarge
    801 NotSupported
    900 StreamCaptureUnsupported StreamCaptureInvalidated StreamCaptureMerge StreamCaptureUnmatched
    904 StreamCaptureUnjoined StreamCaptureIsolation StreamCaptureImplicit CapturedEvent
    908 StreamCaptureWrongThread
    910 GraphExecUpdateFailure
    999 Unknown
    1052 RuntimeMemory RuntimeOther
"""
CODES = {
    name: int(first) + n
    for first, *names in map(str.split, _CODES.strip().splitlines())
    for n, name in enumerate(names)
}
_NAMES = {0: "hipSuccess"} | {code: f"hipError{name}" for name, code in CODES.items()}


class HipError(Exception):
    """Ends a call with an error, which is given by its name without "hipError"."""

    def __init__(self, name: str = "InvalidValue") -> None:
        self.name, self.code = name, CODES[name]


class Unsupported(Exception):
    """Ends a call that asks for what is not simulated. The message names that."""


def require(condition: object, error: str = "InvalidValue") -> None:
    if not condition:
        raise HipError(error)


def error_name(code: int) -> str:
    return _NAMES.get(code, "hipErrorUnknown")


def error_text(code: int) -> str:
    words = re.findall("[A-Z]+(?![a-z])|[A-Z][a-z]+", error_name(code).removeprefix("hipError"))
    return " ".join(words).lower() if code else "no error"
