import os
import subprocess
import sys

BUILD = """
from gcnsim.engine import native, template
from gcnsim.semantics import HANDLERS
build = template.handler_module
template.handler_module = lambda handler: print("built") or build(handler)
assert native.handler_address(HANDLERS["v_add_u32"])
"""


def builds(cache):
    environment = os.environ | {"GCNSIM_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", BUILD], env=environment) != b""


def test_a_handler_is_built_once_and_again_if_its_file_is_damaged(tmp_path):
    assert builds(tmp_path)
    assert not builds(tmp_path)
    (stored,) = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-1])
    assert builds(tmp_path)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert builds(tmp_path / "file" / "cache")
