import os

import pytest

import gcnsim
from gcnsim.files import atomically, write_atomically


def test_an_interrupted_write_leaves_what_was_there(tmp_path):
    def interrupted():
        with atomically(path) as file:
            file.write(b"new")
            file.flush()
            assert path.read_bytes() == b"old"
            raise KeyboardInterrupt

    (path := tmp_path / "out").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"out": b"old"}


def test_a_link_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / ("x" * 255), tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_what_is_not_a_file_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(gcnsim.Error, match="not a regular file"):
        write_atomically(pipe, b"new")
    assert pipe.is_fifo()
