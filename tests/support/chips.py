"""Kernels for the processors that differ most from gfx908."""

import pytest

from tests.support.kernels import assembly
from tests.support.wave import ONE_REGISTER_FILE

LATER_TARGETS = *ONE_REGISTER_FILE, "gfx803"
each_target = pytest.mark.parametrize("target", LATER_TARGETS)


def assembly_for(target, body, **directives):
    """As `assembly`. Where AGPRs share the VGPRs' file, they begin after the first 16."""
    split = {"accum_offset": 16} if target in ONE_REGISTER_FILE else {}
    xnack = "" if target == "gfx803" else ":xnack-"
    return assembly(body, f"-mcpu={target}{xnack}", **split | directives)
