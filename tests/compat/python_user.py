"""A program written for the released Python package. Its argument names the use to try."""

import asyncio
import io
import sys
from pathlib import Path

import sandpool
from sandpool.workspace import Workspace


def raised_by(call, *args):
    try:
        call(*args)
    except sandpool.SandpoolError as error:
        return type(error)
    return None


def runs():
    with sandpool.Client(agent="old") as client:
        result = client.run("cat - in >out; exit 3", "sh", stdin="a", files={"in": b"\xff"})
        assert (result.status, result.exit_code, result.files[0].data) == ("failed", 3, b"a\xff")
        assert client.run("```python\nprint(2**10)\n```", "markdown").output == "1024\n"
        assert client.run("sleep 600", "sh", timeout=1).status == "timeout"
        assert client.check("rm -rf /", "sh").blocks[0].violations[0].rule == "remove_root"
        *output, result = client.stream("echo ran >&2", "sh")
        assert (output, result.ok) == ([sandpool.Output("stderr", "ran\n")], True)


def files():
    with sandpool.Client() as client, client.session() as session:
        session.upload("a b/é%?", "#!/bin/sh\necho ran", executable=True)
        assert (session.files(), session.run("'a b'/*", "sh").output) == ({"a b/é%?": 18}, "ran\n")
        session.delete("a b/é%?")
        large = bytes(range(256)) * 8192
        session.upload("large", io.BytesIO(large))
        assert (session.download("large"), list(session.files())) == (large, ["large"])


def variables():
    with sandpool.Client() as client, client.session(stateful=True) as session:
        assert session.run("x = 41; open('kept', 'w').close()").ok
        events = session.stream("import time; print('in', flush=True); time.sleep(600)")
        next(events)
        session.cancel()
        assert list(events)[-1].status == "cancelled"
        assert session.run("x + 1").value == "42"
        session.restart()
        assert ("NameError" in session.run("x").output, session.download("kept")) == (True, b"")


def errors():
    with sandpool.Client() as client:
        with client.session() as session:
            assert raised_by(session.download, "missing") is sandpool.NotFound
            assert raised_by(session.delete, "missing") is sandpool.NotFound
            assert raised_by(session.upload, "../outside", "") is sandpool.BadRequest
            assert raised_by(session.upload, "big", bytes(129 << 20)) is sandpool.BadRequest
        assert raised_by(session.files) is sandpool.SessionEnded
        # That package knows a missing session by the words of the daemon's answer.
        assert raised_by(sandpool.Session(client, client._transport(), "0" * 32).files) is sandpool.SessionEnded


def with_asyncio():
    async def use():
        async with sandpool.AsyncClient() as client, client.session() as session:
            await session.upload("a", b"1")
            assert [event async for event in session.stream("cat a", "sh")][0].text == "1"
            results = await asyncio.gather(*(session.run(f"echo {n}", "sh") for n in range(4)))
            assert [each.output for each in results] == ["0\n", "1\n", "2\n", "3\n"]

    asyncio.run(use())


def shared_folder():
    """What the three adapters stand on."""
    workspace = Workspace("work", 60, False, {})
    Path("work/in").write_text("carried")
    assert workspace.run([("sh", "mkdir deep; mv in deep/out; echo ran")])[1] == "ran\n"
    workspace.stop()
    assert (Path("work/deep/out").read_text(), Path("work/in").exists()) == ("carried", False)


globals()[sys.argv[1]]()
print(sandpool.__file__)
