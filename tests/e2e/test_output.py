"""What comes back of the code's output, in a result and on the command's own streams."""

import json
import os
import pty
import re
import subprocess

import pytest
from harness import BUILD, BUSYBOX, stderr_of, stdout_of, succeeded, untimed, wait_for


def test_the_result_has_every_field(sandpool):
    result = sandpool.sh("echo out; sleep 1; echo err >&2; sleep 1; echo more; echo >f", flags=["--agent", "ann"])
    assert re.fullmatch("[0-9a-f]{32}", result.pop("id"))
    assert result.pop("duration_ms") - result.pop("queue_ms") >= result["blocks"][0]["wall_ms"] >= 2000
    result["blocks"] = untimed(result["blocks"])
    newline = "01ba4719c80b6fe911b091a7c05124b64eeece964e09c058ef8f9805daca546b"
    block = {"language": "sh", "status": "ok", "exit_code": 0, "stdout": "out\nmore\n", "stderr": "err\n"}
    assert result == {
        "status": "ok",
        "exit_code": 0,
        "output": "out\nerr\nmore\n",
        "hint": None,
        "error": None,
        "agent": "ann",
        "state_lost": False,
        "blocks": [block | {"stdout_bytes": 9, "stderr_bytes": 4, "truncated": False, "violations": []}],
        "files": [{"path": "f", "size": 1, "sha256": newline}],
        "files_omitted": 0,
    }


def test_bad_bytes_are_replaced(sandpool):
    assert succeeded(sandpool.sh(r"printf 'a\376\000b\342\202'")) == "a\ufffd\0b\ufffd"


def test_a_character_may_be_split_between_writes(sandpool):
    result = sandpool.sh(r"printf '\360\237'; sleep 0.1; printf ! >&2; sleep 1; printf '\220\215'")
    assert (succeeded(result), result["output"]) == ("🐍", "!🐍")


def test_a_flood_keeps_its_head_its_tail_and_the_error(sandpool):
    result = sandpool.sh("seq 500000; sleep 1; echo 'gave up' >&2; exit 1")
    block = result["blocks"][0]
    assert (block["truncated"], block["stdout_bytes"], block["stderr"]) == (True, 3388895, "gave up\n")
    head, omitted, tail = re.fullmatch(
        r"(.*)\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n(.*)", block["stdout"], re.S
    ).groups()
    whole = "".join(f"{n}\n" for n in range(1, 500001))
    assert (head, tail, int(omitted)) == (whole[: 1 << 19], whole[-(1 << 19) :], len(whole) - (1 << 20))
    assert result["output"] == block["stdout"] + "gave up\n"


def test_many_floods_share_the_results_limit_and_the_last_error_survives(once):
    result = once.sh(*["seq 300000; seq 300000 >&2"] * 12, "echo 'the cause' >&2; false")
    assert 7 << 20 < len(stdout_of(result)) + len(stderr_of(result)) <= 8 << 20
    assert result["output"].endswith("the cause\n")


def test_streams_pass_through_whole_and_unchanged(sandpool):
    data = bytes(range(256)) * 20000 + b"\x10"
    (sandpool.folder / "data").write_bytes(data)
    flags = ["--lang", "sh", "--image", BUSYBOX, "--stdin", "data"]
    done = sandpool.raw("run", *flags, stdin=b"cat; echo note >&2; exit 4")
    assert (done.returncode, done.stdout == data, done.stderr) == (4, True, b"note\n")


def test_output_arrives_while_the_block_runs(sandpool):
    with sandpool.started("echo early; sleep 600") as process:
        assert process.stdout.readline() == b"early\n"
        assert process.poll() is None


def test_a_stalled_reader_does_not_stretch_the_timeout(sandpool):
    with sandpool.started("echo ready; exec yes", "--timeout", "3") as process:
        process.stdout.readline()
        (container,) = sandpool.engine.own_containers()
        wait_for(lambda: "yes" not in sandpool.engine.cli("top", container), "the block to be killed", 30)
        process.communicate()
        assert process.returncode == 124


def test_a_reader_that_leaves_cancels_the_run(once):
    with once.started("yes") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == 130


def test_a_full_disk_under_stdout_is_an_error(once):
    with open("/dev/full", "wb") as full, once.started("echo lost", stdout=full) as process:
        assert process.wait(60) == 125
        assert b"No space left" in process.stderr.read()


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_code_cannot_drive_a_terminal(once, flags):
    ours, theirs = pty.openpty()
    script = r"printf '\033]0;title\007\302'; sleep 0.1; printf '\2332J\n'; touch $(printf 'a\033b')"
    with once.started(script, *flags, stdout=theirs, stderr=theirs) as process:
        assert process.wait(60) == 0
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert not re.search("[\x1b\x07\x9b]", shown)
    if flags:
        assert json.loads(shown)["output"] == "\x1b]0;title\x07\x9b2J\n"
    else:
        assert shown == "\\x1b]0;title\\x07\\x9b2J\r\nsandpool: not saved without --out DIR: a\\x1bb\r\n"


def peak_kib(command, code, flags):
    """GNU time is small, whereas a child of Python would inherit Python's own peak."""
    argv = ["/usr/bin/time", "-f", "%M", BUILD / "sandpool", "run", "--lang", "python", *flags]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "env": command.env, "check": True}
    return int(subprocess.run(argv, input=code.encode(), **options).stderr)


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.parametrize("unit", [b"text\n", b"\0\0\0\0\xff"])
def test_host_memory_does_not_grow_with_output(once, flags, unit):
    flood = f"import sys\nfor _ in range(100): sys.stdout.buffer.write({unit!r} * 200_000)"
    assert peak_kib(once, flood, flags) - peak_kib(once, "print(2**10)", flags) < 8 << 10
