"""Saves one launch of a whole program, with all its memory, and reads it back."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim.api.arguments import Packed
from gcnsim.api.module import Kernel, Module
from gcnsim.codeobject import CodeObject, Target
from gcnsim.device.memory.allocations import zeroed_bytes
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.options import LaunchOptions
from gcnsim.errors import Error, LaunchError
from gcnsim.files import atomically
from gcnsim.formats.values import LARGEST_BUFFER

SUFFIX, VERSION = ".gcnlaunch", 1
_MANIFEST, _LARGEST_MANIFEST, _AT_ONCE = "launch.json", 1 << 26, 1 << 22
_OPTIONS = ("global_size", "block", "shared", "stack", "cooperative")
_ADDRESSES = range(1 << 12, 1 << 47)


def is_saved_launch(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def save_launch(
    path: Path,
    kernel: Kernel,
    original: CodeObject,
    arguments: Sequence[Packed],
    options: LaunchOptions,
) -> None:
    """Write a launch that has not run. `original` is the kernel's object as the program had it."""
    device = kernel.module.device
    kernel.start(options)
    memory = device.memory_for([each.buffer for each in arguments if each.buffer])
    memory.map_deferred()
    # The kernel's own object comes first, so that its name needs no number.
    images = sorted(device.images.loaded, key=lambda each: each is not kernel.image)
    with atomically(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1) as out:

        def stored(data: Any) -> str:
            with out.open(name := str(len(out.filelist)), "w", force_zip64=True) as member:
                member.write(data)
            return name

        def described(buffer: Buffer) -> dict[str, Any]:
            shadow = device.allocations.shadows.get(buffer.address)
            facts = {"name": buffer.name, "address": buffer.address, "data": stored(buffer.bytes)}
            return facts | {"defined": None if shadow is None else stored(shadow)}

        objects = [
            {
                "name": image.code.origin,
                "address": image.base,
                "code": stored((original if image is kernel.image else image.code).data),
                "changes": [
                    {"offset": part.start, "data": stored(image.memory[part])}
                    for part in image.changed_parts()
                ],
            }
            for image in images
        ]
        heap = device.heap.saved()
        manifest = {
            "version": VERSION,
            "target": kernel.module.target and str(kernel.module.target),
            "kernel": kernel.name,
            "arguments": [each.data.hex() for each in arguments],
            "options": {key: value for key, value in options.items() if key in _OPTIONS},
            "objects": objects,
            "allocations": [described(each) for each in memory.user_buffers if each.size],
            "heap": heap and {k: stored(v) if k.endswith("data") else v for k, v in heap.items()},
        }
        out.writestr(_MANIFEST, json.dumps(manifest, indent=1))


def launch_settings(path: Path) -> dict[str, Any]:
    """Return the launch in the keys of a launch file. `saved_module` has the code and memory."""
    with _opened(path) as (_, manifest):
        settings = {key: value for key, value in manifest["options"].items() if key in _OPTIONS}
        settings["kernel"] = str(manifest["kernel"])
        settings["args"] = [Packed(bytes.fromhex(each)) for each in manifest["arguments"]]
        if manifest["heap"]:  # whose blocks that check has not seen allocated
            from gcnsim.device.checking import known_kinds  # which imports numba

            settings["check"] = [kind for kind in known_kinds() if kind not in ("heap", "leak")]
        return settings


def saved_module(path: Path) -> Module:
    """Load the program's code objects, and give them its memory as it was before the launch."""
    with _opened(path) as (archive, manifest):
        objects = {
            CodeObject(_member(archive, each["code"]).tobytes(), str(each["name"])): each
            for each in manifest["objects"]
        }
        target = Target.requested(manifest["target"]) if manifest["target"] else None
        module = Module([*objects], target=target)
        module.images.bases = {code: _address(each) for code, each in objects.items()}
        module.lifetime.assume_started()
        for code, each in objects.items():
            image = module.images.load(code).memory
            for change in each["changes"]:
                place = image[change["offset"] :]  # a tool's variables may lie past the end
                data = _member(archive, change["data"])[: place.size]
                place[: data.size] = data
        allocations = module.device.allocations
        for each in manifest["allocations"]:
            buffer = Buffer(str(each["name"]), _address(each), _member(archive, each["data"]))
            allocations.adopt(buffer)
            if each["defined"]:
                shadow = _member(archive, each["defined"]).reshape(buffer.size)
                allocations.shadows[buffer.address] = shadow
        if heap := manifest["heap"]:
            arrays = {key: _member(archive, heap[key]) for key in heap if key.endswith("data")}
            module.device.heap.restore(heap | arrays)
        return module


def _address(entry: dict[str, Any]) -> int:
    if type(address := entry["address"]) is not int or address not in _ADDRESSES:
        raise ValueError(f"{address!r} is no device address")
    return address


def _member(archive: zipfile.ZipFile, name: str, largest: int = LARGEST_BUFFER) -> np.ndarray:
    if (size := archive.getinfo(name).file_size) > largest:
        raise ValueError(f"its part {name} has {size:,} bytes, and the limit is {largest:,}")
    data = zeroed_bytes(size)
    with archive.open(name) as member:
        for start in range(0, size, _AT_ONCE):
            data[start : start + _AT_ONCE] = np.frombuffer(member.read(_AT_ONCE), np.uint8)
    return data


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(_member(archive, _MANIFEST, _LARGEST_MANIFEST).tobytes())
            if (version := manifest["version"]) != VERSION:
                raise LaunchError(
                    f"{path} has version {version!r}, and this release reads {VERSION}"
                )
            yield archive, manifest
    except Error:
        raise
    except OSError as error:
        raise LaunchError(f"cannot read {path}: {error.strerror}") from None
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        *(LookupError, ValueError, TypeError, AttributeError),
    ) as error:
        raise LaunchError(f"{path} is damaged, or no saved launch: {error}") from None
