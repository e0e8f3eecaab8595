"""A rewriter's own map: as an argument, in a file, or in the object's note."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.cli import main
from gcnsim.codeobject.instrumentation import kernel_map, kernel_records
from tests.support.kernels import assembly
from tests.support.rewriting import rewritten

LISTING = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    v_add_u32 v2, 1, v0
    + v_mov_b32 v2, 9
    s_waitcnt lgkmcnt(0)
    global_store_dword v1, v2, s[4:5]
    s_endpgm
"""
STORING = LISTING.replace("+ v_mov_b32 v2, 9", "")


def compare(original, other, **options):
    return gcnsim.compare(original, other, np.zeros(64, np.uint32), grid=1, block=64, **options)


@pytest.fixture
def pair():
    return rewritten(LISTING, has_map=False)


@pytest.fixture
def record():
    [(_, found)] = kernel_records(rewritten(LISTING).other.code)["k"]
    return found.entries


def shifted(record, pair):
    """The map for a copy without a note, which may lie elsewhere."""
    delta = pair.other.info.entry - record["spans"][0][0]
    return record | {"spans": [[new + delta, *rest] for new, *rest in record["spans"]]}


@pytest.mark.parametrize(
    "form",
    [
        lambda record: record,
        lambda record: record | {"scratch_shift": 0, "spans": np.array(record["spans"])},
        lambda record: {"version": 1, "kernels": {"j": {}, "k": record}},
    ],
)
def test_a_map_as_an_argument(pair, record, form):
    verdict = compare(pair.original, pair.other, map=form(shifted(record, pair)))
    assert (verdict.method, verdict.divergence.culprit_pc) == ("map", pair.new("v2, 9"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_map_in_a_file_and_on_the_command_line(pair, record, tmp_path, encoding):
    paths = [tmp_path / name for name in ("old.hsaco", "new.hsaco", "map.json")]
    pair.original.module.save(paths[0])
    pair.other.module.save(paths[1])
    paths[2].write_text(json.dumps(shifted(record, pair), indent=1), encoding, newline="\r\n")
    assert compare(pair.original, pair.other, map=paths[2]).method == "map"

    def command(*more):
        launch = "-a", "uint32:64", "--grid", "1", "--block", "64"
        return CliRunner().invoke(main, ["compare", *map(str, [*paths[:2], *launch, *more])])

    assert "in lockstep, by the given map" in command("--map", paths[2], "--lockstep").output
    report = json.loads(command("--no-lockstep", "--json").stdout)
    assert (report["method"], report["lockstep"]) == ("results", False)
    assert report["coverage"]["other"]["instructions"] == {"ran": 7, "total": 7}


@pytest.mark.sweep
def test_a_campaign_takes_a_map_and_notices_when_that_changes(pair, record, tmp_path):
    old, new, given = (tmp_path / name for name in ("old.hsaco", "new.hsaco", "map.json"))
    pair.original.module.save(old)
    pair.other.module.save(new)
    job = {"command": "compare", "file": str(old), "other": str(new), "args": ["uint32:64"]}
    job |= {"grid": 1, "block": 64}

    def results():
        jobs = [job | {"map": str(given)}, job | {"lockstep": False}]
        return gcnsim.run_campaign(jobs, tmp_path / "results.jsonl", workers=1)

    assert "cannot read" in results()[0]["message"]
    given.write_text(json.dumps(shifted(record, pair)))
    assert [each["report"]["method"] for each in results()] == ["map", "results"]
    given.write_text("{}")
    assert results()[0]["status"] == "refused"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda record: record | {"original_entry": 8}, "an original that begins at 0x8"),
        (lambda record: record | {"version": 2}, "format version 2"),
        (lambda record: record | {"spans": [[1, 2, 3]]}, r"spans holds \[1, 2, 3\]"),
        (lambda record: {"spans": record["spans"]}, "original_entry is missing"),
        (lambda record: {"kernels": {"j": record}}, "nothing for the kernel k"),
        (lambda record: record["spans"], "a list where a map belongs"),
        (lambda record: record | {"spans": print}, "is not JSON"),
        (lambda record: "absent.json", "cannot read absent.json"),
        (lambda record: __file__, "test_maps.py is not JSON"),
    ],
)
def test_a_given_map_that_cannot_be_used_is_an_error(pair, record, edit, cause):
    with pytest.raises(gcnsim.LaunchError, match=cause):
        compare(pair.original, pair.other, map=edit(shifted(record, pair)))


def test_a_map_from_before_the_second_kernel_was_rebuilt_is_stale(record):
    rebuilt = rewritten("+ s_nop 0\n+ s_nop 0\n+ s_nop 0" + LISTING, has_map=False)
    with pytest.raises(gcnsim.LaunchError, match="stale, since most of what it calls copies"):
        compare(rebuilt.original, rebuilt.other, map=shifted(record, rebuilt))


def test_a_note_needs_only_the_map():
    def bare(note):
        record = note["kernels"]["k"]
        note.clear()
        note.update(record)

    pair = rewritten(LISTING, edit_note=bare)
    assert compare(pair.original, pair.other).method == "note"
    counted = instrument.apply(pair.other.module, "block-count")["k"]
    assert compare(pair.other, counted).equivalent


def counted(body):
    original = assembly(f"{body}\n.size k, . - k")
    patched = instrument.apply(original.module, "block-count")["k"]
    [(_, record)] = kernel_records(patched.code)["k"]
    return original, bytearray(patched.code.data), kernel_map(record)


def patch(data, old, new, which=bytearray.rindex):
    at = which(data, isa.encode(old))
    data[at : at + old.size] = isa.encode(new).ljust(old.size, b"\0")
    return gcnsim.load(data)["k"]


def test_patched_old_code_does_not_void_a_map():
    original, data, _ = counted(STORING)
    first = isa.decode(original.module.images.fetch(original.image.base + original.info.entry))
    verdict = compare(original, patch(data, first, isa.build("s_branch", 100), bytearray.index))
    assert (verdict.equivalent, verdict.method) == (True, "note")


@pytest.mark.parametrize(
    ("there", "back"),
    [("s_branch there", "s_branch back"), ("s_call_b64 s[8:9], there", "s_setpc_b64 s[8:9]")],
)
def test_a_map_may_cover_only_the_trampolines(there, back):
    body = STORING.replace("v_add_u32 v2, 1, v0", "site: {}\nback:")
    trampoline = f"there: v_mov_b32 v9, 0\ncopy: v_add_u32 v2, 1, v0\n{back}"
    original = assembly(body.format("v_add_u32 v2, 1, v0"))
    other = assembly(body.format(there) + trampoline)
    site, copy = (other.code.symbols[name].address for name in ("site", "copy"))
    spans = [[copy, 4, site, 4]]
    verdict = compare(original, other, map={"original_entry": original.info.entry, "spans": spans})
    assert (verdict.equivalent, verdict.coverage.inserted.instructions) == (True, (3, 3))


def test_a_map_whose_rewriter_patches_addresses():
    def reading(copy):
        return f"s_getpc_b64 s[8:9] & 7: s_add_u32 s8, s8, (data - 7b) & s_addc_u32 s9, s9, {copy}"

    listing = STORING.replace(
        "v_add_u32 v2, 1, v0",
        f"{reading(0)} => {reading(-1)}\ns_load_dword s8, s[8:9], 0\ns_waitcnt 0\nv_mov_b32 v2, s8",
    )
    pair = rewritten(
        listing.replace("s9, s9, -1", "s9, s9, lit(-1)").replace("s9, s9, 0", "s9, s9, lit(0)"),
        shared="data: .long 5",
    )
    verdict = compare(pair.original, pair.other)
    assert (verdict.equivalent, verdict.method) == (True, "note"), str(verdict)


def test_a_wrong_branch_that_this_input_does_not_take():
    original, data, _ = counted(
        STORING.replace("global_store", "s_cbranch_execz 1f\nglobal_store").replace(
            "s_endpgm", "1: s_endpgm"
        )
    )
    at = data.rindex(bytes.fromhex("88bf")) - 2
    branch = isa.decode(bytes(data), at)
    verdict = compare(original, patch(data, branch, branch.retarget(0, 0x10000)))
    assert (verdict.method, verdict.divergence.kind, verdict.inconclusive) == (
        "note",
        "control",
        False,
    )
    assert "s_cbranch_execz leads to the wrong instruction" in verdict.divergence.message


def test_a_copy_that_has_lost_its_wait():
    original, data, _ = counted(
        STORING.replace("s_endpgm", "s_waitcnt vmcnt(0)\ns_barrier\ns_endpgm")
    )
    wait = isa.decode(bytes.fromhex("700f8cbf"))
    verdict = compare(original, patch(data, wait, isa.build("s_nop", 0)))
    assert (verdict.method, verdict.divergence.kind) == ("note", "code")
