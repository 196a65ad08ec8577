"""The Python package, as installed from its wheel."""

import asyncio
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, BUSYBOX, background, records, wait_for

import sandpool


def client_of(daemon, kind=sandpool.Client):
    return kind(f"unix:{daemon.socket}")


def test_the_wheel_runs_a_block_in_a_clean_environment_and_leaves_nothing_when_killed(private, docker):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "clean"], check=True)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            "clean/bin/python",
            "install",
            "-q",
            "--no-index",
            *BUILD.glob("wheel/*"),
        ],
        check=True,
    )
    (program,) = Path("clean").glob("lib/*/site-packages/sandpool/bin/sandpool")
    outside = [
        line.split()[0]
        for line in subprocess.check_output(["ldd", program], text=True).splitlines()
        if "=>" in line and "/clean/" not in line
    ]
    assert {name.split(".")[0] for name in outside} <= {"libc", "libm", "libresolv", "libdl", "libpthread", "librt"}
    code = "import sandpool; c = sandpool.Client()\n"
    code += "print(c.run('echo ran', 'sh').output, c._private[0].url, flush=True); input()"
    with background(
        ["clean/bin/python", "-c", code],
        env=os.environ | {"SANDPOOL_IMAGE": BUSYBOX},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "ran\n"
        folder = Path(process.stdout.readline().strip().removeprefix("unix:")).parent
        process.kill()
    wait_for(lambda: not folder.exists() and not docker.own_containers(), "the private daemon's end")
    assert records(private, event="run")[0]["status"] == "ok"


def test_a_bad_config_is_named(private):
    with pytest.raises(sandpool.BadRequest, match="the nearest is 'memory'"):
        sandpool.Client(config={"profiles": {"default": {"limits": {"memroy": 1}}}}).run("1")


def test_runs_files_and_streams(serve):
    with client_of(serve()) as client:
        result = client.run("cat - in >out; exit 3", "sh", stdin="a", files={"in": b"\xff"})
        assert (result.ok, result.exit_code, result.files[0].data) == (False, 3, b"a\xff")
        assert client.run("```sh\necho ran\n```", "markdown").output == "ran\n"
        assert client.check("rm -rf /", "sh").blocks[0].violations[0].rule == "remove_root"
        with client.session() as session:
            session.upload("a b/é%?", "#!/bin/sh\necho ran", executable=True)
            assert (session.files(), session.run("'a b'/*", "sh").output) == ({"a b/é%?": 18}, "ran\n")
            events = session.stream("echo first; sleep 600", "sh")
            assert next(events) == sandpool.Output("stdout", "first\n")
            events.close()
            *output, result = session.stream("echo ran >&2", "sh")
            assert (output, result.ok) == ([sandpool.Output("stderr", "ran\n")], True)
            session.delete("a b/é%?")
            with pytest.raises(sandpool.NotFound):
                session.download("a b/é%?")
            for big in (bytes(129 << 20), io.BytesIO(bytes(129 << 20))):
                with pytest.raises(sandpool.BadRequest, match="size of the workspace"):
                    session.upload("big", big)
        with pytest.raises(sandpool.BadRequest, match="list of"):
            client.run(["id"])


def test_the_async_client_cancels_with_its_task(serve):
    daemon = serve()

    async def use():
        async with client_of(daemon, sandpool.AsyncClient) as client, client.session() as session:
            results = await asyncio.gather(*(client.run(f"echo {n}", "sh") for n in range(8)))
            assert [each.output for each in results] == [f"{n}\n" for n in range(8)]
            await session.upload("a", b"1")
            assert [event async for event in session.stream("cat a", "sh")][0].text == "1"
            task = asyncio.create_task(session.run("sleep 600", "sh"))
            await asyncio.to_thread(wait_for, lambda: len(records(daemon.audit_log, event="start")) == 10, "the run")
            task.cancel()
            assert await session.download("a") == b"1"

    asyncio.run(use())
    assert wait_for(lambda: records(daemon.audit_log, event="run")[9:], "its record")[0]["status"] == "cancelled"


def test_a_full_queue_an_expired_session_and_a_dead_daemon_raise_their_own_errors(serve, docker):
    daemon = serve(pool={"min": 2, "max": 2}, server={"queue": 1}, session={"idle": 1})
    client, owner = client_of(daemon), daemon.client()
    session = client.session()
    wait_for(lambda: not owner.status()["sessions"], "the session's end")
    with pytest.raises(sandpool.SessionEnded, match="idle"):
        session.run("id", "sh")
    with ThreadPoolExecutor() as threads:
        runs = []
        for busy, run in enumerate([client.run, lambda *args: list(client.stream(*args))], 1):
            runs.append(threads.submit(run, "sleep 600", "sh"))
            wait_for(lambda n=busy: len(records(daemon.audit_log, event="start")) == n, "the run")
        runs.append(threads.submit(client.run, "id", "sh"))
        wait_for(lambda: owner.status()["queue"]["waiting"], "a place in the queue")
        with pytest.raises(sandpool.Busy, match="queue is full"):
            client.run("id", "sh")
        daemon.process.kill()
        # Until it has gone, its socket may still take a connection.
        daemon.process.wait()
        for run in runs:
            with pytest.raises(sandpool.DaemonUnavailable, match="in mid-call"):
                run.result()
    with pytest.raises(sandpool.DaemonUnavailable, match="cannot reach"):
        client.run("id", "sh")
    wait_for(lambda: not docker.own_containers(), "the containers' end")
