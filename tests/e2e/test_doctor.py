"""Doctor on sound engines, and with each wall weakened in turn."""

import json

import pytest
from harness import BUSYBOX
from proxy import editing_sandboxes
from test_walls import DROPPED, host

WALLS = "identity capabilities root_fs network rlimits pids cpu disk timeout warden scrub memory".split()  # noqa: SIM905


def examine(command, *flags):
    done = command.raw("doctor", "--json", "--image", BUSYBOX, *flags)
    report = json.loads(done.stdout)
    failed = {each["check"]: each for each in report["checks"] if each["result"] == "fail"}
    assert (done.returncode, report["ok"]) == ((1, False) if failed else (0, True))
    assert all(each["remedy"] for each in failed.values())
    return report["checks"], failed


def test_a_sound_host_passes(sandpool):
    checks, failed = examine(sandpool)
    of_each = (*WALLS, "fork_server", "image_age")
    expected = [(profile, check) for profile in ("default", "strict", "azure", "e2b", "polyglot") for check in of_each]
    assert [(each["profile"], each["check"]) for each in checks] == expected + [
        (None, each) for each in ("engine", "cgroup", "audit")
    ]
    assert (failed, sandpool.engine.name in checks[-3]["detail"].lower()) == ({}, True)


def faking(call, *arguments):
    """The runtime makes this call succeed without doing anything."""
    rule = {"names": [call], "action": "SCMP_ACT_ERRNO", "errnoRet": 0}
    rule["args"] = [{"index": index, "value": value, "op": "SCMP_CMP_EQ"} for index, value in arguments]
    profile = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    return host(SecurityOpt=["no-new-privileges", f"seccomp={profile}"])


WEAKENED = {
    "identity": DROPPED["root"][0],
    "capabilities": DROPPED["capabilities"][0],
    "root_fs": DROPPED["writable root"][0],
    "network": DROPPED["network"][0],
    "memory": DROPPED["loose memory limit"][0],
    "pids": DROPPED["pids"][0],
    "cpu": DROPPED["cpus"][0],
    "disk": DROPPED["workspace size"][0],
    "start": DROPPED["log driver"][0],
    "warden": faking("prctl", (0, 4)),  # PR_SET_DUMPABLE
    "timeout": faking("kill"),
    "scrub": faking("shmctl"),
}


@pytest.mark.parametrize("check", WEAKENED)
def test_a_weakened_wall_is_reported(once, interpose, check):
    interpose(once, on_request=editing_sandboxes(WEAKENED[check]))
    once.configure(limits={"memory": "64m"}, rotation={"max_sessions": 1 if check == "timeout" else 9})
    # Root can write to /dev, and the host's sockets come and go during a scrub.
    side_effects = {"identity": {"root_fs"}, "network": {"scrub"}}.get(check, set())
    assert examine(once, "--profile", "default")[1].keys() - side_effects == {check}


def test_a_waived_limit_is_shown_and_passes(once, interpose):
    interpose(once, on_request=editing_sandboxes(DROPPED["pids"][0]))
    once.configure(waive=["pids"])
    done = once.raw("doctor", "--profile", "default", "--image", BUSYBOX)
    assert (done.returncode, b"default     pids          waived" in done.stdout) == (0, True)


def test_faults_of_the_host_and_quiet_for_cron(once):
    assert once.raw("doctor", "--quiet", "--profile", "strict", "--image", BUSYBOX).stdout == b""
    assert list(examine(once, "--profile", "strict", "--max-image-age", "1ms")[1]) == ["image_age"]
    assert list(examine(once, "--image", "absent:1")[1]) == ["image"]
    once.configure(audit={"path": "/dev/full"})
    once.env["DOCKER_HOST"] = f"unix://{once.folder}/absent.sock"
    assert list(examine(once)[1]) == ["engine", "audit"]
    assert once.raw("doctor", "--quiet").stdout.count(b"remedy: ") == 2
