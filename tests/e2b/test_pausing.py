"""Pausing, snapshots and forks, as E2B's clients ask for them."""

import pytest
from e2b import NotFoundException, SandboxException, SandboxQuery, SandboxState
from e2b_code_interpreter import Sandbox
from harness import wait_for


def park(daemon, sandbox):
    done = daemon.command("session", "park", sandbox.sandbox_id, SANDPOOL_URL=daemon.url, SANDPOOL_TOKEN=daemon.key)
    assert done.returncode == 0, done.stderr


def test_a_paused_sandbox_keeps_its_processes_until_it_is_parked(daemon):
    with Sandbox.create(metadata={"test": "pausing"}) as sandbox:
        sandbox.run_code("x = 41")
        sandbox.files.write("f", "text", metadata={"origin": "upload"})
        pid = sandbox.commands.run("sleep 999", background=True).pid
        assert [sandbox.pause(), sandbox.pause(), sandbox.is_running()] == [True, False, False]
        with pytest.raises(Exception, match="paused"):
            sandbox.run_code("x")
        paused = SandboxQuery(metadata={"test": "pausing"}, state=[SandboxState.PAUSED])
        assert [each.sandbox_id for each in Sandbox.list(paused).next_items()] == [sandbox.sandbox_id]
        assert [each.pid for each in sandbox.connect().commands.list()] == [pid]

        sandbox.pause()
        park(daemon, sandbox)
        assert (sandbox.get_info().state, sandbox.is_running()) == (SandboxState.PAUSED, False)
        assert Sandbox.connect(sandbox.sandbox_id).commands.list() == []
        assert "processes have ended" in sandbox.get_info().metadata["sandpool.woke"]
        cell = sandbox.run_code("x + 1")
        assert (cell.text, "processes have ended" in cell.logs.stderr[0]) == ("42", True)
        assert sandbox.files.get_info("f").metadata == {"origin": "upload"}

        sandbox.pause(mode="filesystem")
        assert (sandbox.connect().run_code("x").error.name, sandbox.files.read("f")) == ("NameError", "text")


def test_it_pauses_at_its_timeout_and_resumes_on_a_request(daemon):
    with Sandbox.create(timeout=5, lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        for is_parked in (False, True):
            sandbox.files.write("f", f"{is_parked}")
            sandbox.set_timeout(1)
            wait_for(lambda: sandbox.get_info().state == SandboxState.PAUSED, "its timeout")
            if is_parked:
                park(daemon, sandbox)
            assert (sandbox.commands.run("cat f").stdout, sandbox.get_info().state) == (
                f"{is_parked}",
                SandboxState.RUNNING,
            )


@pytest.mark.parametrize("is_parked", [False, True])
def test_a_paused_sandbox_is_kept_only_as_long_as_it_asks(daemon, is_parked):
    sandbox = Sandbox.create()
    sandbox.pause()
    if is_parked:
        park(daemon, sandbox)
    sandbox.set_paused_retention(1)
    wait_for(lambda: sandbox.sandbox_id not in [each.sandbox_id for each in Sandbox.list().next_items()], "its end")
    with pytest.raises(NotFoundException):
        sandbox.connect()


def test_snapshots_and_forks(daemon):
    with Sandbox.create(envs={"A": "1"}) as sandbox:
        sandbox.run_code("import os; x = 1")
        sandbox.create_snapshot("team/start:v1")
        sandbox.run_code("x = 2")
        snapshot = sandbox.create_snapshot("team/start:v1").snapshot_id
        assert [each.snapshot_id for each in sandbox.list_snapshots().next_items()] == [snapshot]
        sandbox.run_code("x = 3")
        copies = [*sandbox.fork(count=2), Sandbox.create(snapshot), Sandbox.create("team/start:v1")]
    assert [each.run_code("x, os.environ['A']").text for each in copies] == ["(3, '1')"] * 2 + ["(2, '1')"] * 2
    assert [each.kill() for each in copies] == [True] * 4
    with pytest.raises(SandboxException, match="unknown profile"):
        Sandbox.create(snapshot, api_key=daemon.other_key)
    assert [Sandbox.delete_snapshot(snapshot), Sandbox.delete_snapshot(snapshot)] == [True, False]
