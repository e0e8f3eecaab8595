"""Divides a module's code into batches, has them checked, and gathers what they find."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from typing import Any

from gcnsim.api.module import Kernel, Module
from gcnsim.codeobject import CodeObject
from gcnsim.device.ignoring import Ignore, ignores_in, require_lines, texts_in
from gcnsim.errors import Error, LaunchError
from gcnsim.isa.processors import processor_named
from gcnsim.lint.linter import Batch, Harvest, is_import, lint_batch
from gcnsim.lint.report import KINDS, REASONS, LintReport

_BATCH_BYTES = 1 << 20  # of code, which take some seconds: far longer than a process takes to start
_MOST_BATCHES = 32  # of one object, since each is sent all of it


def lint_all(subject: Any, ignore: Any, workers: int | None, progress: bool) -> LintReport:
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise LaunchError(f"workers must be a whole number of at least 1, not {workers!r}")
    ignores = _ignores(ignore)
    wholes = [*_wholes(subject, ignores)]
    require_lines(ignores, (code for whole in wholes for code in whole.objects))
    kernels = sum(len(whole.kernels) for whole in wholes)
    harvests = _run([part for whole in wholes for part in _parts(whole)], workers, progress)
    if isinstance(subject, Module):
        # A library's functions may all be called, and so may any if a pointer's value is unknown.
        reasons = {reason for each in harvests for _, _, reason in each.unfollowed}
        is_open = bool(reasons & {"indirect-call", "indirect-jump"})
        rest = [_of_functions(whole) for whole in wholes if is_open or not whole.kernels]
        harvests += _run([each for each in rest if each.functions], workers, False)
    return _report(harvests, kernels)


def _run(batches: Sequence[Batch], workers: int | None, progress: bool) -> list[Harvest]:
    harvests: dict[int, Harvest] = {}
    kernels = sum(len(batch.kernels) for batch in batches)
    with _bar(kernels) if progress and len(batches) > 1 else nullcontext() as bar:
        for number, harvest in _harvests(batches, workers):
            harvests[number] = harvest
            if bar is not None:
                bar.update(len(batches[number].kernels))
    return [harvest for _, harvest in sorted(harvests.items())]


def _ignores(ignore: Any) -> tuple[Ignore, ...]:
    """Read `ignore`, which may have the kinds of a launch too, so that one list serves both."""
    texts = texts_in("ignore", ignore or (), "kinds, each with an optional @place")
    try:
        return ignores_in(texts, KINDS)
    except LaunchError:
        from gcnsim.device import checking  # which imports numba

        return ignores_in(texts, dict.fromkeys([*KINDS, *checking.known_kinds()]))


def _wholes(subject: Any, ignores: Sequence[Ignore]) -> Iterator[Batch]:
    """Yield one batch for each object, with all of its kernels that were asked for."""
    chosen: dict[tuple[Module, CodeObject], list[str]] = defaultdict(list)
    if isinstance(subject, Module):
        chosen |= {(subject, code): [*code.kernels] for code in subject.objects}
    else:
        kernels = [*subject] if isinstance(subject, Iterable) else [subject]
        if not kernels or not all(isinstance(each, Kernel) for each in kernels):
            raise Error(f"lint takes a Module or kernels, not {type(subject).__name__}")
        for kernel in dict.fromkeys(kernels):
            chosen[kernel.module, kernel.code].append(kernel.name)
    numbers: dict[CodeObject, int] = {}
    for (module, code), names in chosen.items():
        processor_named(code.target.processor)
        objects = _with_imports(code, module.objects)
        numbered = [numbers.setdefault(each, len(numbers)) for each in objects]
        yield Batch(objects, numbered, names, (), True, module.target, ignores)


def _parts(whole: Batch) -> Iterator[Batch]:
    count = min(_size_of(whole) // _BATCH_BYTES + 1, _MOST_BATCHES, len(whole.kernels) or 1)
    for n in range(count):
        yield whole._replace(kernels=whole.kernels[n::count], is_first=n == 0)


def _size_of(batch: Batch) -> int:
    """Estimate a batch's bytes of code, without describing each of its kernels."""
    code = batch.objects[0]
    size = sum(each.size for each in code.segments if each.executable)
    return size * len(batch.kernels) // len(code.kernels) if code.kernels else size


def _of_functions(whole: Batch) -> Batch:
    code = whole.objects[0]
    symbols = (each for each in code.symbols.values() if each.kind == "function")
    addresses = sorted({each.address for each in symbols if each.name not in code.kernels})
    return whole._replace(kernels=(), functions=addresses, is_first=False)


def _with_imports(code: CodeObject, objects: Sequence[CodeObject]) -> list[CodeObject]:
    found = [code]
    for each in found:
        names = {use.symbol for use in each.relocations if is_import(use)}
        found += [c for c in objects if names and c not in found and names & c.symbols.keys()]
    return found


def _harvests(batches: Sequence[Batch], workers: int | None) -> Iterator[tuple[int, Harvest]]:
    """Yield each batch's number and its harvest, as they are done."""
    size = sum(map(_size_of, batches))
    if workers == 1 or len(batches) == 1 or size < 2 * _BATCH_BYTES:
        yield from enumerate(map(lint_batch, batches))
        return
    from gcnsim.processes import LocalProcesses, core_count  # this is slow to import

    waiting, running = enumerate(batches), dict[Future[Harvest], int]()
    with LocalProcesses() as pool:
        while True:
            for number, batch in itertools.islice(
                waiting, (workers or core_count()) - len(running)
            ):
                running[pool.submit(lint_batch, _portable(batch))] = number
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


def _portable(batch: Batch) -> Batch:
    """Copy a batch's objects out of the file that they are mapped from, so that they pickle."""
    copies = [CodeObject(bytes(each.data), each.origin, each.bundled) for each in batch.objects]
    return batch._replace(objects=copies)


def _bar(kernels: int) -> Any:
    from gcnsim.progress import progress_bar  # this is slow to import

    return progress_bar(total=kernels, unit="kernel")


def _report(harvests: Sequence[Harvest], kernels: int) -> LintReport:
    findings = {
        key: each for harvest in reversed(harvests) for key, each in harvest.findings.items()
    }
    ignored = {key for harvest in harvests for key in harvest.ignored}
    keys = sorted(findings, key=lambda key: (*key[:3], key[3] or 0, key[4]))
    gaps = {key: place for harvest in harvests for key, place in harvest.unfollowed.items()}
    reported = {key[:2] for key in findings}
    unfollowed = defaultdict(list)
    for (number, pc, reason), place in sorted(gaps.items()):
        if reason != "unproved" or (number, pc) not in reported:
            unfollowed[reason].append(place)
    return LintReport(
        findings=tuple(findings[key] for key in keys if key not in ignored),
        ignored=tuple(findings[key] for key in keys if key in ignored),
        kernels=kernels,
        instructions=sum(each.instructions for each in harvests),
        unfollowed={each: tuple(unfollowed[each]) for each in REASONS if each in unfollowed},
    )
