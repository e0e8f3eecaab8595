"""The `gcnsim info` command, which describes a file's kernels."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from gcnsim.cli.output import example, json_option, say, say_json, with_progress
from gcnsim.cli.paths import FILE
from gcnsim.cli.sources import Loader, kernels_option, with_loader
from gcnsim.codeobject import CodeObject, KernelInfo, demangle, occupancy
from gcnsim.codeobject.type_inference import with_types
from gcnsim.device.geometry import MOST_WORK_ITEMS
from gcnsim.device.loader import declared_variables
from gcnsim.profile.figures import counted


@click.command(epilog=example("gcnsim info examples/sgemm.cl"))
@click.argument("file", type=FILE)
@kernels_option
@click.option("-b", "--brief", is_flag=True, help="One line for each kernel.")
@click.option(
    "--block",
    type=click.IntRange(1, MOST_WORK_ITEMS),
    help="Work-items a workgroup, for occupancy.",
)
@with_loader
@json_option
def info(
    file: Path,
    names: tuple[str, ...],
    brief: bool,
    block: int | None,
    loader: Loader,
    as_json: bool,
) -> None:
    """Print each kernel's arguments, grants, occupancy and descriptor."""
    module = loader.load_all_targets(file)
    symbols = {module[name].name for name in names}
    objects = [code for code in module.objects if not names or symbols & code.kernels.keys()]
    reports = (_object(code, symbols, block) for code in with_progress(objects, "object", as_json))
    if as_json:
        say_json({"objects": list(reports)})
    else:
        for report in reports:
            say("\n".join(_object_lines(report, brief)))


def _object(code: CodeObject, symbols: set[str], block: int | None) -> dict[str, Any]:
    kernels = (code.kernels[name] for name in code.kernels if name in symbols or not symbols)
    return {
        "origin": code.origin,
        "target": str(code.target),
        "code_object_version": code.version,
        "linked": code.linked,
        "globals": {symbol.name: symbol.size for symbol in declared_variables(code)},
        "kernels": [_kernel(with_types(code, each), block) for each in kernels],
    }


def _kernel(kernel: KernelInfo, block: int | None) -> dict[str, Any]:
    descriptor, block = kernel.descriptor, block or kernel.usual_workgroup_size
    fit = occupancy(descriptor, block)
    return {
        "name": kernel.name,
        "demangled": demangle(kernel.name),
        "entry": kernel.entry,
        "code_size": kernel.size,
        "arguments": None if kernel.arguments is None else [asdict(a) for a in kernel.arguments],
        "sgpr_grant": descriptor.sgpr_grant,
        "vgpr_grant": descriptor.vgpr_grant,
        "lds_size": descriptor.lds_size,
        "scratch_size": descriptor.scratch_size,
        "dynamic_stack": descriptor.dynamic_stack,
        "initial_sgprs": descriptor.user_sgprs | descriptor.system_sgprs,
        "occupancy": fit and {"block": block, **asdict(fit)},
        "descriptor": dict(descriptor.fields),
    }


def _object_lines(report: dict[str, Any], brief: bool) -> Iterator[str]:
    heading = "{origin}: {target}, code object v{code_object_version}".format_map(report)
    yield heading if report["linked"] else f"{heading}, not linked"
    if brief:
        yield from _table(report["kernels"])
        return
    for name, size in report["globals"].items():
        yield f"global {demangle(name)}: {counted(size, 'byte')}"
    header = "amd_kernel_code_t" if report["code_object_version"] == 2 else "descriptor"
    for kernel in report["kernels"]:
        yield from _kernel_lines(kernel, header)


def _table(kernels: list[dict[str, Any]]) -> Iterator[str]:
    row = "  {:>5}  {:>5}  {:>5}  {:>7}  {:>12}  {}".format
    if kernels:
        yield row("SGPRs", "VGPRs", "LDS", "scratch", "waves a SIMD", "kernel")
    for kernel in kernels:
        sizes = (kernel[key] for key in ("sgpr_grant", "vgpr_grant", "lds_size", "scratch_size"))
        waves = kernel["occupancy"]["waves_per_simd"] if kernel["occupancy"] else "?"
        yield row(*sizes, waves, kernel["demangled"])


def _kernel_lines(kernel: dict[str, Any], header: str) -> Iterator[str]:
    yield f"\nkernel {kernel['demangled']}"
    if kernel["demangled"] != kernel["name"]:
        yield f"  symbol     {kernel['name']}"
    yield f"  code       {kernel['code_size']} bytes at {kernel['entry']:#x}"
    yield f"  grants     {kernel['sgpr_grant']} SGPRs, {kernel['vgpr_grant']} VGPRs"
    memory = f"{kernel['lds_size']} bytes of LDS, {kernel['scratch_size']} of scratch a lane"
    yield f"  memory     {memory}" + " and a dynamic stack" * kernel["dynamic_stack"]
    if fit := kernel["occupancy"]:
        yield (
            "  occupancy  {waves_per_simd} waves a SIMD, {workgroups_per_cu} workgroups of {block}"
            " a compute unit, limited by {limiter}"
        ).format_map(fit)
    else:
        yield "  occupancy  not known for this processor"
    yield "  on entry   " + ", ".join(f"s{n} {name}" for name, n in kernel["initial_sgprs"].items())
    yield "  arguments" + (
        "  not described: there is no metadata" if kernel["arguments"] is None else ""
    )
    for each in kernel["arguments"] or ():
        declaration = " ".join(filter(None, (each["type_name"], each["name"])))
        slot = "    at {offset:<4} {size:>3} bytes  {kind:<24}".format_map(each)
        yield f"{slot} {declaration}".rstrip()
    yield f"  {header}"
    width = max(map(len, kernel["descriptor"]))
    for name, value in kernel["descriptor"].items():
        yield f"    {name:<{width}}  {value}"
