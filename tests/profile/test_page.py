"""The report, as Chromium shows it."""

import re

import numpy as np
import pytest

import gcnsim
from tests.profile.workloads import LOOP, ONE_WAVE, profiled
from tests.support import oracles
from tests.support.kernels import assembly, built, example
from tests.support.rewriting import rewritten

NARROW, WIDE = 360, 1280


@pytest.fixture(scope="module")
def tab():
    """One for all tests: each new one costs a process."""
    chromium = oracles.program("chromium")
    with oracles.package("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report, which must ask for no other file and cause no complaint."""
    path, requests, complaints = tmp_path / "report.html", set(), []
    tab.on("request", lambda request: requests.add(request.url))
    tab.on("console", lambda message: complaints.append(message.text))

    def opened(report, width=WIDE, scheme="light"):
        report.save_html(path)
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri())
        return tab

    yield opened
    assert (requests, complaints) == ({path.as_uri()}, [])


def loop_pair():
    both = rewritten(LOOP)
    return gcnsim.profile_pair(both.original, both.other, **ONE_WAVE)


def unrelated_pair():
    a, b, c = np.ones((3, 64), np.float32)
    return gcnsim.profile_pair(example("vadd.cl"), example("divergent.s"), a, b, c, 64, **ONE_WAVE)


def probed_pair():
    """With a long instruction, in a function that only inserted code calls."""
    long = "v_add_u32_sdwa v1, v2, v3 dst_sel:BYTE_0 src0_sel:WORD_1 src1_sel:WORD_0"
    caller = ("+ s_call_b64 s[8:9], probe \n s_nop 0 \n" * 10) + LOOP
    both = rewritten(caller, shared=f"probe: {long} \n s_setpc_b64 s[8:9]")
    return gcnsim.profile_pair(both.original, both.other, **ONE_WAVE)


def arithmetic():
    return profiled("polynomial", 8, grid=8)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("report", [arithmetic, probed_pair, unrelated_pair])
def test_it_fits_any_window_and_every_link_leads_to_one_place(show, report):
    page = show(report())
    for width in (NARROW, 700, 970, WIDE):
        page.set_viewport_size({"width": width, "height": 800})
        assert not overflows(page), width
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => '#' + each.id)")
    links = page.eval_on_selector_all("a", "all => all.map(each => each.getAttribute('href'))")
    assert len(ids) == len(set(ids))
    assert set(links) <= set(ids)
    assert len(links) > 10


def luminance(colour):
    """As WCAG defines it."""
    rgb = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_stands_out_from_its_background(show, scheme):
    colours = show(loop_pair(), scheme=scheme).eval_on_selector_all(
        "body :is(h1, h2, h3, p, a, th, td, dt, dd, summary, text)",
        """all => all.map(each => {
            const ink = getComputedStyle(each)[each.ownerSVGElement ? "fill" : "color"];
            const paper = () => getComputedStyle(each).backgroundColor;
            while (paper().startsWith("rgba")) each = each.parentElement;
            return [ink, paper()];
        })""",
    )
    assert len(colours) > 100
    for ink, paper in {tuple(map(luminance, both)) for both in colours}:
        darker, lighter = (ink, paper) if scheme == "light" else (paper, ink)
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_the_breakdown_and_the_timeline_are_drawn_to_scale(show):
    profile = profiled("straggle", 20, grid=8, block=64)
    page, timing = show(profile), profile.run.timing
    assert page.locator(".verdict").inner_text() == profile.explanation
    row = page.locator("#time tr", has_text="vector memory")
    assert f"{timing.stalls['vector memory'] / timing.wave_cycles:.1%}" in row.inner_text()

    plot = page.locator(".timeline").bounding_box()
    first, last = min(wave.start for wave in timing.waves), max(wave.end for wave in timing.waves)
    boxes = [each.bounding_box() for each in page.locator(".issued").all()]
    left, right = min(b["x"] for b in boxes), max(b["x"] + b["width"] for b in boxes)
    drawn = [(x - plot["x"]) / plot["width"] * profile.run.cycles for x in (left, right)]
    assert drawn == pytest.approx([first, last], abs=2 * timing.activity.interval)
    # Only the unit of workgroup 3 is at work in the second half.
    late = [unit for unit, row in enumerate(timing.activity.issued) if any(row[len(row) // 2 :])]
    assert late == [3]
    assert sum(map(sum, timing.activity.issued)) == profile.run.instructions


def test_the_roofline_is_read_off_its_axes(show):
    n = 1 << 17
    a, b, c = np.ones((3, n), np.float32)
    profile = gcnsim.profile(example("vadd.cl"), a, b, c, n, grid=n // 256, block=256)
    plot = show(profile).locator(".roofline")
    one, tenth, tera, ten_tera = (
        centre(plot.get_by_text(label, exact=True)) for label in ("1", "0.1", "1 T", "10 T")
    )

    def exponents(x, y):
        return (x - one[0]) / (one[0] - tenth[0]), 12 + (y - tera[1]) / (ten_tera[1] - tera[1])

    # One addition for every 12 bytes.
    dot = exponents(*centre(plot.locator("circle[data-colour=L1]")))
    assert dot == pytest.approx(np.log10([1 / 12, n / profile.run.timing.seconds]), abs=0.05)
    # AMD's figures: 23.1 TFLOP/s, and 1.23 TB/s.
    slope = plot.locator(".slope[data-colour=HBM]").bounding_box()
    ridge = exponents(slope["x"] + slope["width"], slope["y"])
    assert ridge == pytest.approx(np.log10([23.1 / 1.23, 23.1e12]), abs=0.05)


def test_inserted_code_stands_before_the_instruction_that_it_leads_to(show):
    pair = loop_pair()
    page = show(pair)
    assert f"+{pair.overhead:,} cycles" in page.locator(".overhead").inner_text()
    rows = page.eval_on_selector_all(
        "#code tr",
        "all => all.map(row => [row.className, ...[...row.cells].map(c => c.innerText)])",
    )
    assert [(kind, text, old, new) for kind, _, _, text, old, new in rows[3:8]] == [
        ("inserted", "s_nop 15", "", "6,400"),
        ("", "s_sub_u32 s4, s4, 1", "400", "400"),
        ("", "s_mov_b32 s5, 7", "400", ""),
        ("rewritten", "s_mov_b32 s5, 3", "", "400"),
        ("rewritten", "s_addk_i32 s5, 0x4", "", "400"),
    ]
    assert [kind for kind, *_ in rows[8:]] == ["", "", ""]


def test_a_long_listing_is_all_there_and_unfolded_where_it_is_hot(show):
    kernel = assembly("""
        s_branch 1f
        .fill 1900, 4, 0xbf800000  // s_nop 0
        1: s_sleep 100
        .fill 97, 4, 0xbf800000
        s_endpgm
        .size k, . - k
    """)
    page = show(gcnsim.profile(kernel, **ONE_WAVE), NARROW)
    assert page.locator("#code tr[id]").count() == 2_000
    assert page.locator("#code details[open] tr[id]").count() <= 500
    page.locator("#hot a").first.click()
    target = page.locator(":target")
    assert "s_sleep" in target.inner_text()
    assert 0 < centre(target)[1] < 800
    assert not overflows(page)


def test_names_and_output_stay_text(show, tmp_path):
    markup = "</title></pre><i>&amp;'\"{{7*7}}"
    name = "k" * 200 + "q" * len(markup)
    (tmp_path / "<i>&amp;.cl").write_text(markup)
    source = f"""#line 1 "{tmp_path}/<i>&amp;.cl"
        kernel void {name}(void) {{ printf("</samp><script>1</script>"); }}"""
    code = built(source, ".cl", "-gline-tables-only").replace(b"q" * len(markup), markup.encode())
    (tmp_path / "chip.toml").write_text('version = 1\nname = "<i>chip"')
    (kernel,) = gcnsim.load(code).kernels.values()
    machine = gcnsim.Machine(tmp_path / "chip.toml")
    page = show(gcnsim.profile(kernel, grid=1, block=1, timing=machine), NARROW)

    assert page.locator("i, script").count() == 0
    assert page.locator("h1").inner_text() == "k" * 200 + markup
    assert page.title().startswith("k" * 200 + markup)
    assert "<i>chip" in page.locator("header").inner_text()
    assert "<i>&amp;.cl:1" in page.locator("#hot").inner_text()
    assert markup in page.locator("#hot").text_content()
    assert page.get_by_title(markup, exact=True).count()
    assert page.locator("samp").text_content() == "</samp><script>1</script>"
    assert not overflows(page)
