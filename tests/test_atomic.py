import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from latchhmm import InputError, atomic

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")

WRITE = """
import sys
from latchhmm import atomic
print("before")
atomic.check_writable(sys.argv[1])
atomic.write_text(sys.argv[1], "ours\\n")
print("after")
"""

HOLD = """
import sys
from latchhmm import atomic
with atomic.exclusive(sys.argv[1], "file"), atomic.replacing(sys.argv[1]) as stream:
    stream.write(b"half")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def writer(tmp_path):
    """Another process, which has locked a file and is in the middle of saving it."""
    command = [sys.executable, "-c", HOLD, tmp_path / "model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail():
        with atomic.replacing(tmp_path / "model") as stream:
            stream.write(b"new")
            raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    with pytest.raises(OSError, match=r"No space left.*model'"):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix_only
@pytest.mark.parametrize(("mode", "kept"), [("ab", "old\n"), ("wb", "")])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_redirected_output_is_added_to_in_order(tmp_path, name, mode, kept):
    (tmp_path / "link").symlink_to("/dev/stdout")
    (tmp_path / "all").write_text("old\n")
    with open(tmp_path / "all", mode) as stream:
        subprocess.run([sys.executable, "-c", WRITE, tmp_path / name], stdout=stream, check=True)
    assert (tmp_path / "all").read_text() == kept + "before\nours\nafter\n"


def test_a_later_save_clears_what_a_killed_one_left(tmp_path, writer):
    writer.kill()
    writer.wait()
    assert len(list(tmp_path.glob(".*.part"))) == 1
    (tmp_path / ".model.mine.part").touch()
    with atomic.exclusive(tmp_path / "model", "file"):
        atomic.write_text(tmp_path / "model", "whole")
    assert sorted(os.listdir(tmp_path)) == [".model.mine.part", "model"]


def test_a_live_writer_is_left_to_finish(tmp_path, writer):
    atomic.write_text(tmp_path / "model", "whole")
    writer.communicate()
    assert writer.returncode == 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["half"]


def test_a_second_user_is_refused_under_any_name(tmp_path, writer):
    (tmp_path / "link").symlink_to(tmp_path / "model")
    for name in "model", "link":
        with pytest.raises(InputError, match=f"the file .*{name} is in use"):
            atomic.exclusive(tmp_path / name, "file").__enter__()


def test_a_holder_that_leaves_does_not_take_away_the_next_ones_lock(tmp_path, monkeypatch):
    """The second comes just as the first has removed the lock's file, but not yet let go."""
    path, unlink = tmp_path / "model", os.unlink
    with ExitStack() as second:

        def unlink_and_let_in(name):
            monkeypatch.undo()
            unlink(name)
            second.enter_context(atomic.exclusive(path, "file"))

        with atomic.exclusive(path, "file"):
            monkeypatch.setattr(os, "unlink", unlink_and_let_in)
        with pytest.raises(InputError, match="is in use"):
            atomic.exclusive(path, "file").__enter__()
    assert not os.listdir(tmp_path)
