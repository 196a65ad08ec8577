"""Commands and terminals, with the newest client and with an older one."""

import pytest
from e2b import CommandExitException, InvalidArgumentException, PtySize, SandboxException, TimeoutException
from harness import wait_for


def test_a_command_gives_its_streams_and_its_exit(sandbox):
    heard = []
    done = sandbox.commands.run("echo $A; pwd >&2", envs={"A": "é"}, cwd="/tmp", on_stdout=heard.append)
    assert (done.stdout, done.stderr, heard) == ("é\n", "/tmp\n", ["é\n"])
    assert len(sandbox.commands.run("head -c 5000000 /dev/zero").stdout) == 5000000
    for command, code in {"exit 3": 3, "setsid sh -c 'exit 4'": 4, "kill -9 $$": -1, "nothing": 127}.items():
        with pytest.raises(CommandExitException) as failure:
            sandbox.commands.run(command)
        assert failure.value.exit_code == code
    with pytest.raises(InvalidArgumentException, match=r"cwd .* does not exist"):
        sandbox.commands.run("true", cwd="missing")


def test_the_walls_and_policy_stay(sandbox):
    assert "already satisfied: pandas" in sandbox.commands.run("pip install pandas").stdout
    assert sandbox.commands.run("ls /sys/class/net; touch /usr/local/a 2>&- || echo fixed").stdout == "lo\nfixed\n"
    with pytest.raises(SandboxException, match="remove_root"):
        sandbox.commands.run("rm -rf /")


def test_a_timeout_ends_a_command(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 600", timeout=1)
    wait_for(lambda: sandbox.commands.list() == [], "the command to end")


def test_a_background_command_outlives_its_stream_and_takes_input(sandbox):
    started = sandbox.commands.run("tr a-z A-Z", background=True, stdin=True, envs={"A": "b"})
    started.disconnect()
    (listed,) = sandbox.commands.list()
    assert (listed.pid, listed.args, listed.envs) == (started.pid, ["-l", "-c", "tr a-z A-Z"], {"A": "b"})
    again = sandbox.commands.connect(started.pid)
    sandbox.commands.send_stdin(started.pid, "word")
    sandbox.commands.close_stdin(started.pid)
    assert again.wait().stdout == "WORD"
    sleeper = sandbox.commands.run("sleep 600", background=True)
    assert (sleeper.kill(), sandbox.commands.list(), sleeper.kill()) == (True, [], False)


def test_connecting_to_a_command_gives_only_its_later_output(sandbox):
    started = sandbox.commands.run("echo before; cat", background=True, stdin=True)
    assert next(iter(started))[0] == "before\n"
    again = sandbox.commands.connect(started.pid)
    sandbox.commands.send_stdin(started.pid, "after")
    sandbox.commands.close_stdin(started.pid)
    assert again.wait().stdout == "after"


def test_a_terminal(sandbox):
    shown = []
    terminal = sandbox.pty.create(PtySize(rows=10, cols=50))
    sandbox.pty.resize(terminal.pid, PtySize(rows=11, cols=77))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    assert terminal.wait(on_pty=shown.append).exit_code == 0
    assert b"11 77" in b"".join(shown)


def test_a_command_hears_that_its_sandbox_was_killed(sandbox):
    running = sandbox.commands.run("sleep 600", background=True)
    sandbox.kill()
    with pytest.raises(SandboxException, match="was not found"):
        running.wait()
