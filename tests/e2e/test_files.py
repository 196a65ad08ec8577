"""Files into and out of the workspace."""

import hashlib
import os
import random

import pytest
from harness import paths, refused, succeeded


def test_files_go_in_and_only_changed_ones_come_out(sandpool):
    data = random.Random(1).randbytes(3 << 20)
    for name, contents in {
        "big": data,
        "same": b"1",
        "edited": b"1",
        "moved": b"1",
        "tool": b"#!/bin/sh\necho hi",
    }.items():
        (sandpool.folder / name).write_bytes(contents)
    (sandpool.folder / "tool").chmod(0o755)
    flags = [f"--file={sandpool.folder / name}" for name in ("big", "same", "moved", "tool", "edited")]
    script = "printf 2 1<>edited; cp big copy; cat same; mv moved there; ./tool"
    result = sandpool.sh(script, flags=[*flags, "--out", "new/out"])
    assert (succeeded(result), paths(result)) == ("1hi\n", ["copy", "edited", "there"])
    assert result["files"][0] == {"path": "copy", "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    saved = {file.name: file.read_bytes() for file in (sandpool.folder / "new/out").iterdir()}
    assert saved == {"copy": data, "edited": b"2", "there": b"1"}


def test_a_write_through_mmap_is_noticed(once):
    (once.folder / "counter").write_bytes(b"\1")
    code = "import mmap\nwith open('counter', 'r+b') as f, mmap.mmap(f.fileno(), 0) as m: m[0] += 1"
    assert paths(once.python(code, "--file", "counter", "--out", "out")) == ["counter"]
    assert (once.folder / "out/counter").read_bytes() == b"\2"


def test_a_folder_goes_in_without_its_links(once):
    (once.folder / "data/raw").mkdir(parents=True)
    (once.folder / "data/raw/a.csv").write_text("1")
    (once.folder / "data/secret").symlink_to(once.folder / "sandpool.yaml")
    assert succeeded(once.sh("find data ! -type d", flags=["--file", "data/"])) == "data/raw/a.csv\n"


def test_any_name_comes_back(sandpool):
    names = ["--help", "..x", "a/b/c.txt", "line\nbreak", "größe 表.csv", "x" * 255]
    code = f"import os\nos.makedirs('a/b')\nfor name in {names!r} + [b'\\xff']: open(name, 'w').write('.')"
    result = sandpool.python(code, "--out", "out")
    assert paths(result) == [*sorted(names), "\ufffd"]
    for name in [*names, os.fsdecode(b"\xff")]:
        assert (sandpool.folder / "out" / name).read_text() == "."


def test_only_regular_files_come_back(sandpool):
    script = "ln -s /bin/busybox link; ln -s /bin tree; mkfifo fifo; mkdir empty; touch plain /tmp/other"
    assert paths(sandpool.sh(script, flags=["--out", "out"])) == ["plain"]
    assert os.listdir(sandpool.folder / "out") == ["plain"]


def test_unreadable_files_come_back_with_plain_modes(once):
    result = once.sh("mkdir d; echo a >d/f; echo b >s; chmod 4777 s; chmod 0 d/f d .", flags=["--out", "out"])
    assert (result["status"], paths(result)) == ("ok", ["d/f", "s"])
    assert (once.folder / "out/s").stat().st_mode & 0o7111 == 0


def test_out_follows_no_link_that_is_already_there(once):
    out, outside = once.folder / "out", once.folder / "outside"
    out.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("mine")
    (out / "soft").symlink_to(outside / "kept")
    (out / "hard").hardlink_to(outside / "kept")
    (out / "folder").symlink_to(outside)
    result = once.sh("mkdir folder; echo new | tee soft hard folder/kept folder/more zebra", flags=["--out", "out"])
    assert (result["status"], result["output"]) == ("error", "new\n")
    assert "cannot save folder/" in result["error"]
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"kept": "mine"}
    assert [(out / name).read_text() for name in ("soft", "hard", "zebra")] == ["new\n"] * 3


@pytest.mark.parametrize("forged", [b"../escape", b"a/../../x", b"/tmp/.x/y", b"..\0scape_"])
def test_a_forged_name_writes_nothing(once, interpose, forged):
    interpose(once, on_bytes=lambda data: data.replace(b"innocuous", forged))
    refused(once.sh("touch innocuous", flags=["--out", "deep/out"]), "its warden never would")
    assert [file.name for file in (once.folder / "deep").rglob("*")] == ["out"]


def test_ten_thousand_files_come_back_and_more_are_an_error(once):
    result = once.sh("seq 10000 | xargs touch", flags=["--out", "out"])
    assert (result["status"], len(result["files"]), len(os.listdir(once.folder / "out"))) == ("ok", 10000, 10000)
    result = once.sh("seq 10003 | xargs touch; echo done")
    assert (result["status"], result["output"], len(result["files"]), result["files_omitted"]) == (
        "error",
        "done\n",
        10000,
        3,
    )
    assert "10000 files" in result["error"]


@pytest.mark.parametrize("script", ["truncate -s 1000G sparse", "mkdir -p $(yes d | head -200 | tr '\\n' /)"])
def test_what_is_past_a_limit_costs_no_other_file(once, script):
    result = once.sh(f"{script}; touch plain")
    assert (result["status"], paths(result), result["files_omitted"]) == ("error", ["plain"], 1)


def test_a_file_left_out_does_not_hide_the_codes_failure(once):
    result = once.sh("truncate -s 1000G sparse; exit 3")
    assert (result["status"], result["exit_code"], result["files_omitted"]) == ("failed", 3, 1)
    assert "not returned" in result["error"]


def test_bad_files_are_refused_before_any_code_runs(once):
    (once.folder / "b").mkdir()
    for name in ("x", "b/x"):
        (once.folder / name).touch()
    with open(once.folder / "huge", "wb") as huge:
        huge.truncate(1 << 40)
    os.mkfifo(once.folder / "fifo")
    for flags, cause in [
        (["--file", "absent"], "absent: No such file"),
        (["--file", "x", "--file", "b/x"], "two files would both be x"),
        (["--file", "huge"], "does not fit in the workspace of 128 MiB"),
        (["--file", "fifo"], "not a regular file"),
        (["--stdin", "huge"], "larger than 32 MiB"),
        (["--out", "x"], "cannot use x as the output folder"),
    ]:
        refused(once.sh("echo ran", flags=flags), cause)
