"""A few lines of assembly, run under the checker."""

import re

import numpy as np

import gcnsim
from tests.support.kernels import assembly

LINTED = "waitcnt", "hazard", "register-grant"

# s[2:3] is a buffer, v1 each lane's offset in it, and v[2:3] the lane's whole address.
# s6 is the workgroup's number.
_PROLOGUE = """
    s_mov_b32 s6, s2
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    s_mov_b32 m0, 0
    s_waitcnt lgkmcnt(0)
    v_add_co_u32_e64 v2, s[4:5], s2, v1
    v_mov_b32 v3, s3
    v_addc_co_u32_e64 v3, s[4:5], 0, v3, s[4:5]
    s_nop 7
"""


def kernel_of(lines, target=None, directives=()):
    """Unless `directives` differ, the grant is 48 SGPRs and 32 VGPRs."""
    header = f'.amdgcn_target "amdgcn-amd-amdhsa--{target}"' if target else ""
    sizes = {"next_free_vgpr": 32, "kernarg_size": 8, "group_segment_fixed_size": 1024}
    return assembly("\n".join([header, _PROLOGUE, *lines, "s_endpgm"]), **sizes | dict(directives))


def checked(lines, kind, target=None, directives=(), grid=1, block=64, **options):
    """The findings of one kind, with which lint must agree if it has that kind."""
    kernel = kernel_of(lines, target, directives)
    run = kernel.launch(np.zeros(1024, np.uint32), grid=grid, block=block, check=True, **options)
    assert kind in run.checked
    found = [finding for finding in run.findings if finding.kind == kind]
    if kind in LINTED:
        assert_lint_agrees(kernel, kind, found)
    return found


def assert_lint_agrees(kernel, kind, launched):
    """Lint has a launch's findings in the same words, but for those it says it could not follow."""

    def words(findings):
        lines = (each.message.splitlines() for each in findings if each.kind == kind)
        return {tuple(line for line in each if not line.startswith("  in ")) for each in lines}

    report = gcnsim.lint(kernel)
    assert words(report) <= words(launched)
    assert words(report) == words(launched) or report.unfollowed.keys() - {"unproved"}


def text_at(finding, label):
    """The instruction on the line of the message that has this label."""
    return re.search(rf"^  {label} .*  (\S.*)$", finding.message, re.MULTILINE)[1]


def lines_blamed(finding):
    """The number of the line of the test's own source that each label of the message names."""
    found = re.findall(r"^  (\w+) .*  test\.\w+:(\d+)  ", finding.message, re.MULTILINE)
    return {label: int(line) for label, line in found}


def lines_marked(source, name):
    """The same for the lines of a source that end in a comment such as `// name: label`."""
    lines = enumerate(source.splitlines(), 1)
    return {found[1]: n for n, line in lines if (found := re.search(rf"// {name}: (\w+)$", line))}
