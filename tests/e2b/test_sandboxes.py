"""The control plane, with the newest client and with an older one."""

import asyncio
import datetime

import pytest
from e2b import AsyncSandbox, AuthenticationException, NotFoundException, Sandbox, SandboxException, SandboxQuery
from harness import records, wait_for


def test_a_sandbox_is_made_found_again_and_killed(daemon):
    made = Sandbox.create(metadata={"job": "é &="}, envs={"WORD": "one"}, timeout=100)
    again = Sandbox.connect(made.sandbox_id, timeout=10)
    info = again.get_info()
    assert (info.metadata, info.template_id, info.memory_mb, info.state) == ({"job": "é &="}, "base", 1024, "running")
    assert info.end_at - info.started_at == datetime.timedelta(seconds=100)
    assert again.commands.run("echo $WORD $(whoami) $HOME $PWD").stdout == "one user /home/user /home/user\n"
    assert made.get_host(80) == f"80-{made.sandbox_id}.boxes.test"
    assert (made.is_running(), made.kill(), made.is_running(), made.kill()) == (True, True, False, False)
    with pytest.raises(NotFoundException):
        Sandbox.connect(made.sandbox_id)
    with pytest.raises(SandboxException, match="was not found"):
        made.commands.run("true")
    own = records(daemon.audit_log, session=made.sandbox_id, tenant="own")
    assert [each.get("action", each["event"]) for each in own] == ["open", "process", "process_end", "close"]


def test_a_sandbox_ends_at_its_timeout_though_it_is_busy(sandbox):
    sandbox.commands.run("sleep 600", background=True)
    with pytest.raises(SandboxException, match="timeout cannot be greater than"):
        sandbox.set_timeout(10**6)
    sandbox.set_timeout(1)
    wait_for(lambda: not sandbox.is_running(), "the timeout")


def test_a_list_is_filtered_and_paged(daemon):
    label = {"batch & more": "50% é=+"}
    made = [Sandbox.create(metadata=label | {"n": str(n)}) for n in range(3)]
    pages = Sandbox.list(SandboxQuery(metadata=label), limit=2)
    listed = [[each.metadata["n"] for each in pages.next_items()] for _ in range(2)]
    assert (listed, pages.has_next) == ([["2", "1"], ["0"]], False)
    assert Sandbox.list(SandboxQuery(metadata=label | {"n": "3"})).next_items() == []
    assert Sandbox.list(api_key=daemon.other_key).next_items() == []
    assert [each.kill() for each in made] == [True] * 3


def test_another_tenant_and_a_stranger_get_nothing(daemon, sandbox):
    assert Sandbox.kill(sandbox.sandbox_id, api_key=daemon.other_key) is False
    with pytest.raises(NotFoundException):
        Sandbox.connect(sandbox.sandbox_id, api_key=daemon.other_key)
    with pytest.raises(AuthenticationException):
        Sandbox.create(api_key=f"e2b_{'1' * 40}")


def test_metrics_show_what_is_used(sandbox):
    sandbox.commands.run("head -c 20M /dev/zero >file")
    sandbox.commands.run("yes >/dev/null", background=True)
    (sample,) = sandbox.get_metrics()
    assert (sample.disk_used >> 20, sample.mem_total, sample.cpu_count) == (20, 1 << 30, 1)
    assert 20 << 20 < sample.mem_used < sample.mem_total
    assert 0 <= sample.cpu_used_pct <= 100


def test_what_cannot_be_given_is_refused_with_the_reason(sandbox):
    for attempt, reason in [
        (lambda: Sandbox.create("desktop"), "desktop"),
        (lambda: Sandbox.create("online", allow_internet_access=False), "egress"),
        (lambda: Sandbox.create(metadata={"a": "b" * 70000}), "64"),
    ]:
        with pytest.raises(SandboxException, match=reason):
            attempt()
    with pytest.raises(AuthenticationException, match="no root"):
        sandbox.commands.run("id", user="root")


def test_the_asynchronous_client():
    async def use():
        async with await AsyncSandbox.create(lifecycle={"on_timeout": "pause"}) as sandbox:
            changes = asyncio.Queue()
            watch = await sandbox.files.watch_dir("/workspace", changes.put_nowait)
            await sandbox.files.write("/workspace/a", "text")
            change = await changes.get()
            await watch.stop()
            results = await asyncio.gather(*(sandbox.commands.run(f"cat /workspace/a; echo {n}") for n in range(8)))
            return change.name, change.type.value, [each.stdout for each in results]

    assert asyncio.run(use()) == ("a", "create", [f"text{n}\n" for n in range(8)])
