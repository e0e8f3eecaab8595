"""Racy kernels and their sound twins, in each language, schedule and tool."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.execute.dispatch import Schedule
from tests.support.twins import language, twin

pytestmark = pytest.mark.sampled

# name: workgroups, work-items, the kinds of finding in the faulty twin, and the body
TWINS = {
    "a counter": (64, 64, {"race"}, """
        if (i == 0) { if (SOUND) ADD(data, 1); else data[0] += 1; }"""),
    "waves of a workgroup": (1, 256, {"race"}, """
        data[i] = i;
        if (SOUND) BARRIER;
        out[i] = data[255 - i];"""),
    "a read, and then another wave's write": (1, 128, {"race"}, """
        int x = i < 64 ? data[i + 64] : 0;
        if (SOUND) BARRIER;
        data[i] = x + i;"""),
    "a barrier does not order workgroups": (2, 64, {"race"}, """
        data[g * 64 + i] = i;
        BARRIER;
        out[g * 64 + i] = data[(SOUND ? g : 1 - g) * 64 + 63 - i];"""),
    "only the last workgroup writes": (40, 64, {"race"}, """
        out[g * 64 + i] = data[g * 64 + i * 37 % 64];
        if (g == groups - 1 && i == 0) (SOUND ? flags : data)[70] = 1;"""),
    "bytes of one dword": (4, 64, {"race"}, """
        ((GLOBAL char *)data)[i * 4 + (SOUND ? g : g & 2)] = g + 1;"""),
    "a plain load and an atomic": (3, 64, {"race"}, """
        if (g) ADD(data + i, 1); else out[i] = data[SOUND ? i + 64 : i];"""),
    "a store and an atomic, whose outcome is loaded": (1, 128, {"race"}, """
        if (i == 100) data[0] = 5;
        if (SOUND) BARRIER;
        ADD(data + (i & 1), 1);
        BARRIER;
        out[i] = data[i & 1];"""),
    "a flag that is cleared, and then set by all": (1, 128, {"race"}, """
        if (i == 0) data[0] = 0;
        if (SOUND) BARRIER;
        if (flags[i] + i & 1) data[0] = 1;"""),
    "the same in LDS": (1, 128, {"lds-race"}, """
        LOCAL int any;
        if (i == 0) any = 0;
        if (SOUND) BARRIER;
        if (flags[i] + i & 1) any = 1;
        BARRIER;
        out[i] = any;"""),
    "a read before stores of the same value": (1, 128, {"race"}, """
        if (i < 64) out[i] = data[i & 1];
        if (SOUND) BARRIER;
        data[i & 1] = 1;"""),
    "a read of what only others have stored": (3, 64, {"race"}, """
        data[SOUND || g < 2 ? 0 : 1] = data[2 + flags[i]] = 1;
        out[g * 64 + i] = data[flags[i + 64]];"""),
    "a sum that the slowest wave reads": (1, 128, {"race"}, """
        if (i == 0) data[0] = 0;
        BARRIER;
        for (int n = 0; n < (i < 64 ? 3 : 1) + flags[0]; n++) ADD(data + (i & 1), 1);
        if (SOUND) BARRIER;
        if (i < 2) out[i] = data[i];"""),
    "volatile data": (1, 128, {"race"}, """
        volatile GLOBAL int *v = data;
        v[i] = i;
        if (SOUND) BARRIER;
        out[i] = v[127 - i];"""),
    "a volatile reduction in the last wave": (1, 128, {"lds-race"}, """
        LOCAL int sums[128];
        sums[i] = 0;
        BARRIER;
        sums[i] = i;
        if (SOUND) BARRIER;
        volatile __typeof__(*sums) *v = sums;
        if (i < 64) { v[i] += v[i + 64]; v[i] += v[i + 32]; out[i] = v[0]; }"""),
    "a counter that is cleared late": (1, 128, {"lds-race"}, """
        LOCAL int count;
        if (i == 0) count = 0;
        if (SOUND) BARRIER;
        int place = ADD(&count, 1);
        if (place < 100 && place >= 0) out[place] = i;"""),
    "lanes store different values": (1, 64, {"race"}, """
        data[i / 2] = SOUND ? i / 2 : i;"""),
    "lanes lose updates": (1, 64, {"race"}, """
        if (SOUND) ADD(data + (i & 3), 1); else data[i & 3] += 1;"""),
    "all lanes lose updates": (1, 64, {"race"}, """
        if (!SOUND || i == 0) data[0] += 1;"""),
    "lanes store different values to LDS": (1, 64, {"lds-race"}, """
        LOCAL int tile[64];
        tile[i / 2] = SOUND ? i / 2 : i;
        BARRIER;
        out[i] = tile[i & 31];"""),
    "lanes lose updates in LDS": (1, 64, {"lds-race"}, """
        LOCAL int bins[64];
        bins[i] = 0;
        BARRIER;
        if (SOUND) ADD(bins + (data[i] + i & 3), 1); else bins[data[i] + i & 3] += 1;
        BARRIER;
        out[i] = bins[i];"""),
    "an atomic on another address does not order LDS": (1, 128, {"lds-race"}, """
        LOCAL int tile[64], counts[2];
        if (i < 2) counts[i] = 0;
        BARRIER;
        if (i < 64) { tile[i] = i; FENCE; ADD(counts, 1); }
        else {
            while (ADD(counts + !SOUND, 0) < 64 * SOUND - flags[0]) {}
            FENCE;
            out[i] = tile[i - 64];
        }"""),
    "a ticket does not order LDS": (1, 256, {"lds-race"}, """
        volatile LOCAL int tile[256];
        tile[i] = i;
        int ticket = ADD(flags, 1);
        if (SOUND) BARRIER;
        out[i] = ticket + tile[i >= 64 ? i - 64 : i];"""),
    "a flag without a release": (2, 64, {"coherence"}, """
        if (g) { data[i] = i; STORE(flags, 1, SOUND ? RELEASE : RELAXED); }
        else { while (!LOAD(flags, ACQUIRE)) {} out[i] = data[i]; }"""),
    "a flag without an acquire": (2, 64, {"coherence"}, """
        if (g) { data[i] = i; STORE(flags, 1, RELEASE); }
        else { while (!LOAD(flags, SOUND ? ACQUIRE : RELAXED)) {} out[i] = data[i]; }"""),
    "another workgroup's flag": (3, 64, {"race"}, """
        if (g) { data[g * 64 + i] = i; STORE(flags + g, 1, RELEASE); }
        else { while (!LOAD(flags + 1, ACQUIRE)) {} out[i] = data[128 - 64 * SOUND + i]; }"""),
    "data after its flag": (2, 64, {"race"}, """
        if (g) { data[i] = i; STORE(flags, 1, RELEASE); FENCE; data[i + 64 * SOUND] = 7; }
        else { while (!LOAD(flags, ACQUIRE)) {} out[i] = data[i]; }"""),
    "a lock": (8, 128, {"race"}, """
        if (i % 64 == 0) {
            while (CAS(flags + (SOUND ? 0 : g & 1), 0, 1)) {}
            FENCE;
            data[i / 128] += 1;
            STORE(flags + (SOUND ? 0 : g & 1), 0, RELEASE);
        }"""),
    "the last workgroup reduces": (20, 128, {"coherence"}, """
        LOCAL int is_last;
        if (i == 0) { data[g] = g; if (SOUND) FENCE; is_last = ADD(flags, 1) == groups - 1; }
        BARRIER;
        if (is_last && i < groups) out[i] = ((volatile GLOBAL int *)data)[i];
        if (is_last && i == 0) flags[0] = 0;"""),
    "a chained scan": (30, 128, {"coherence"}, """
        if (g && i == 0) while (!LOAD(flags + g - 1, SOUND ? ACQUIRE : RELAXED)) {}
        BARRIER;
        data[g * 128 + i] = g ? data[g * 64 - 64 + i] + data[127 - i] : 1;
        BARRIER;
        if (i == 0) STORE(flags + g, 1, RELEASE);"""),
}  # fmt: skip


@language
@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("sound", [False, True], ids=["faulty", "sound"])
def test_twins(name, sound, suffix):
    grid, block, kinds, body = TWINS[name]
    findings = twin(suffix, body, sound=sound).run(grid, block).findings
    assert {each.kind for each in findings} == (set() if sound else kinds), findings


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("sound", [False, True], ids=["faulty", "sound"])
def test_the_verdict_is_the_same_in_any_schedule(name, sound):
    grid, block, kinds, body = TWINS[name]
    kernel, shape = twin(".hip", body, sound=sound), {"grid": grid, "block": block}
    runs = [kernel.run(**shape, threads=threads) for threads in (1, 4)]
    runs.append(kernel.run(**shape, timing=True))
    for turn in (1, 7):
        arrays = [np.zeros_like(each) for each in kernel.arrays]
        launch = kernel.kernel.describe(arrays, shape | {"threads": 1, "check": True})
        schedule = Schedule(turn=turn, window=grid)
        runs.append(RunningDispatch(kernel.kernel.module.device, launch, schedule=schedule).run())
    assert [{each.kind for each in run.findings} for run in runs] == [set() if sound else kinds] * 5


@pytest.mark.parametrize("name", TWINS)
def test_sound_code_has_no_finding_unoptimised(name):
    grid, block, _, body = TWINS[name]
    assert not twin(".hip", body, "-O0").run(grid, block).findings


@pytest.mark.parametrize("tool", instrument.TOOLS)
@pytest.mark.parametrize("name", ["a counter", "a lock", "waves of a workgroup"])
@pytest.mark.parametrize("sound", [False, True], ids=["faulty", "sound"])
def test_a_tool_neither_adds_a_race_nor_hides_one(tool, name, sound):
    grid, block, kinds, body = TWINS[name]
    original = twin(".hip", body, sound=sound).kernel
    patched = instrument.apply(original.module, tool)["k"]
    verdict = gcnsim.compare(
        original, patched, *np.zeros((3, 256), np.int32), grid=grid, block=block
    )
    assert verdict.equivalent, verdict
    assert {each.kind for each in verdict.other.findings} == (set() if sound else kinds)
