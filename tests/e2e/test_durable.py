"""Sessions that outlive their sandbox: what comes back, and what a caller can ask for."""

import asyncio
import io
import json
import time

import contract
import pytest
from daemon import Daemon, serving
from harness import EXECUTOR, OWN_LABEL, SUITE, records, succeeded, wait_for

import sandpool

OTHERS = {"alone": {"pool": {"min": 0}, "python": {"fork_server": False}}}


@pytest.fixture(scope="module")
def daemon(docker):
    with serving(docker.socket, observer=contract.check, pool={"min": 2, "max": 8}, others=OTHERS) as running:
        yield running


@pytest.fixture
def client(daemon):
    made = daemon.client()
    yield made
    for each in made.call("GET", "/v1/sessions").json()["sessions"]:
        made.end(each["id"])
    assert [path.name for path in daemon.store.glob("sessions/*")] == []


def value(client, session, code, **fields):
    result = client.run(code, session=session, **fields)
    assert result["status"] == "ok", result
    return result["blocks"][-1].get("value")


MAKE_FILES = """
import os, socket, struct
os.makedirs("a/b/locked"); os.mkdir("empty")
for name, mode in {"plain": 0o644, "a/run": 0o4751, "a/b/locked/none": 0, "a/é \\n\\udcff": 0o600}.items():
    open(name, "w").write(ascii(name) * 9000); os.setxattr(name, "user.note", b"\\0x"); os.chmod(name, mode)
with open("holes", "wb") as file:
    file.seek(5 << 30); file.write(b"middle"); file.truncate(9 << 30)
os.link("a/b/locked/none", "second"); os.link("second", "empty/../a/third")
os.symlink("/etc/passwd", "a/out"); os.symlink("nowhere", "dangling"); os.mkfifo("pipe", 0o666)
socket.socket(socket.AF_UNIX).bind("/tmp/socket")
open("/dev/shm/shared", "w").write("shm"); open(os.path.expanduser("~/.rc"), "w").write("home")
os.remove(next(os.path.join(top, each[0]) for top, _, each in os.walk(os.path.expanduser("~/.cache")) if each))
acl = struct.pack("<I" + "HHi" * 3, 2, 1, 7, -1, 4, 0, -1, 32, 0, -1)
os.setxattr("a", "system.posix_acl_default", acl)
open("listed", "w"); os.setxattr("listed", "user.a", b"1")
os.setxattr("listed", "system.posix_acl_access", struct.pack(
    "<I" + "HHi" * 5, 2, 1, 4, -1, 2, 4, 7, 4, 0, -1, 16, 4, -1, 32, 0, -1))
for at, name in enumerate(["plain", "a/out", "pipe", "empty", "holes"]):
    os.utime(name, ns=(1, (at - 1) * 10**18 + 123456789), follow_symlinks=False)
os.chmod("a/b/locked", 0); os.chmod("a/b", 0o1500)
"""

DESCRIBE_FILES = """
import hashlib, os, stat
inodes = {}
def show(path):
    seen = os.lstat(path); more = []
    if stat.S_ISLNK(seen.st_mode):
        more = [os.readlink(path)]
    elif stat.S_ISREG(seen.st_mode) or stat.S_ISDIR(seen.st_mode):
        os.chmod(path, 0o700)
        more = [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))]
    if stat.S_ISREG(seen.st_mode):
        with open(path, "rb") as file:
            file.seek(5 << 30 if seen.st_size > 1 << 30 else 0)
            more += [seen.st_size, seen.st_blocks, hashlib.md5(file.read(1 << 20)).hexdigest()]
    print(ascii(path), oct(seen.st_mode), seen.st_mtime_ns, seen.st_nlink, inodes.setdefault(
        (seen.st_dev, seen.st_ino), len(inodes)), more)
    if stat.S_ISDIR(seen.st_mode):
        inside(path)
    if not stat.S_ISLNK(seen.st_mode):
        os.chmod(path, seen.st_mode)
def inside(folder):
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".sandpool-block"):
            show(f"{folder}/{name}")
for top in ("/workspace", "/tmp", "/dev/shm"):
    inside(top)
"""


def test_files_come_back_exactly_in_another_sandbox(engine):
    with serving(engine.socket, pool={"min": 1}, rotation={"max_sessions": 1}, python={"preload": []}) as daemon:
        client = daemon.client()
        session = client.open(durable=True)
        succeeded(client.run(MAKE_FILES, session=session))
        before, sandbox = succeeded(client.run(DESCRIBE_FILES, session=session)), client.info(session)["sandbox"]
        assert client.act(session, "park")["state"] == "parked"
        after = client.run(DESCRIBE_FILES, session=session)
        assert succeeded(after) == before
        assert "0o104751" in before
        assert client.info(session)["sandbox"] != sandbox
        assert (after["files"], after["hint"], after["woke"]["recovered"]) == ([], None, False)
        assert client.act(session, "checkpoint") == {"written": False}
        assert [each["path"] for each in client.run("echo >>plain", "bash", session)["files"]] == ["plain"]


DEFINE = """
import collections, dataclasses, enum, functools, os, sqlite3, sys, threading, xml.dom.minidom
import numpy as np, pandas as pd
from math import sqrt
frame = pd.DataFrame({"a": np.arange(5), "b": list("vwxyz")})
shared = [1]; holder = {"list": shared, "again": shared}; shared.append(holder)
factor = 2
def scale(x: int, by=1, *, plus=0): return x * factor * by + plus
def counter():
    n = 0
    def up():
        nonlocal n; n += 1
    return up, lambda: n
up, count = counter(); up()
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@dataclasses.dataclass
class Point:
    x: int
    @property
    def double(self): return scale(self.x)
class Child(Point):
    def __repr__(self): return "child of " + super().__repr__()
Color = enum.Enum("Color", "RED BLUE"); Pair = collections.namedtuple("Pair", "a b")
things = [Child(3), Color.RED, Pair(1, 2)]
import openpyxl; book = openpyxl.Workbook(); book.active["A1"] = 1.5
grid = np.arange(6).reshape(2, 3); row, mirror = grid[1], grid[::-1, ::-1]
flat = np.zeros(4); square = flat.reshape(2, 2)
class Refusal(Exception):
    def __init__(self, code, why): super().__init__(why); self.code = code
    @functools.cached_property
    def text(self): return f"{self.code} {self}"
refusal = Refusal(4, "no")
with open("done", "x") as done: pass
mapped = np.memmap("mapped", mode="w+", shape=4)
def fail(): return 1 / 0
lock, lines, database, log = threading.Lock(), (each for each in "ab"), sqlite3.connect(""), open("log", "w+")
os.mkdir("lib"); open("lib/mine.py", "w").write("class Own: pass"); sys.path.insert(0, "/workspace/lib")
import mine; own = mine.Own()
os.chdir("lib"); os.environ["SET"] = "yes"
"""

EXPECTED = {
    "int(frame.a.sum()), frame.b[4], sqrt(4)": "(10, 'z', 2.0)",
    "holder['list'] is holder['again'] is shared and shared[1] is holder": "True",
    "factor = 10; scale(2), things[0].double": "(20, 30)",
    "up(); count(), fib(30)": "(2, 832040)",
    "things, isinstance(things[0], Point), things[1] is Color.RED": (
        "([child of Child(x=3), <Color.RED: 1>, Pair(a=1, b=2)], True, True)"
    ),
    "dataclasses.asdict(Point(1)), xml.dom.minidom.__name__": "({'x': 1}, 'xml.dom.minidom')",
    "book.active.column_dimensions['L'].width = 9; book.save('b.xlsx'); book.active['A1'].value": "1.5",
    "row[2] = square[1, 0] = 9; int(grid[1, 2]), int(mirror[0, 0]), int(flat[2])": "(9, 9, 9)",
    "refusal.text, done.closed, done.name": "('4 no', True, 'done')",
    "type(own) is mine.Own, os.getcwd(), os.environ['SET']": "(True, '/workspace/lib', 'yes')",
}


@pytest.mark.parametrize("profile", ["default", "alone"])
def test_variables_come_back_and_the_reply_names_those_that_do_not(client, profile):
    session = client.open(durable=True, stateful=True, profile=profile)
    value(client, session, DEFINE)
    for _ in range(2):
        client.act(session, "park")
        client.act(session, "resume")
    result = client.run("fail()", session=session)
    assert sorted(result["woke"]["lost_variables"]) == ["database", "lines", "lock", "log", "mapped"]
    assert "could not be kept" in result["hint"]
    assert "def fail(): return 1 / 0" in result["blocks"][0]["exception"]["traceback"]
    assert {code: value(client, session, code) for code in EXPECTED} == EXPECTED
    assert "woke" not in client.run("1", session=session)


def test_a_variable_that_no_longer_loads_costs_only_itself(client):
    session = client.open(durable=True, stateful=True)
    setup = "open('gone.py', 'w').write('class A: pass'); import gone, os; a = gone.A(); both = [a, kept := [1]]"
    value(client, session, f"{setup}; other = {{'k': kept}}; os.remove('gone.py')")
    client.act(session, "park")
    result = client.run("other['k'] is kept, kept", session=session)
    assert (result["blocks"][0]["value"], sorted(result["woke"]["lost_variables"])) == (
        "(True, [1])",
        ["a", "both", "gone"],
    )


def test_contexts_keep_their_ids_and_only_pythons_keep_their_variables(client):
    session = client.open(durable=True)
    second = client.call("POST", f"/v1/sessions/{session}/contexts", {"cwd": "sub"}).json()["id"]
    value(client, session, "x = 1", context="python")
    value(client, session, "x = 2", context=second)
    client.run("x=3", "bash", session, context="bash")
    client.act(session, "park")
    result = client.run("echo [$x]", "bash", session, context="bash")
    assert (result["output"], result["woke"]["lost_contexts"], result["state_lost"]) == ("[]\n", ["bash"], True)
    assert [value(client, session, "x", context=each) for each in ("python", second)] == ["1", "2"]


def test_a_pickle_that_hangs_or_prints_harms_nothing_else(serve):
    client = serve(image=EXECUTOR, limits={"timeout": 8}, pool={"min": 1}, python={"preload": []}).client()
    session = client.open(durable=True, stateful=True)
    loud = "class Loud:\n    def __reduce__(self): print('x' * 99999); return int, ('7',)\nloud = Loud()"
    value(client, session, loud, timeout=60)
    client.act(session, "park")
    assert value(client, session, "loud") == "7"
    value(
        client,
        session,
        "open('f', 'w').write('1'); import time\nLoud.__reduce__ = lambda _: time.sleep(999); z = Loud()",
    )
    client.act(session, "park")
    result = client.run("open('f').read()", session=session, timeout=60)
    assert (result["blocks"][0]["value"], result["woke"]["lost_contexts"]) == ("'1'", ["python"])


def test_a_checkpoint_that_runs_out_of_memory_spares_the_interpreter(serve):
    client = serve(image=EXECUTOR, limits={"memory": "200m"}, pool={"min": 1}, python={"preload": []}).client()
    session = client.open(durable=True, stateful=True)
    value(client, session, "words = [str(n) for n in range(1800000)]")
    assert "could not be pickled" in client.act(session, "checkpoint")["warning"]
    assert value(client, session, "len(words)") == "1800000"


def test_what_a_thread_changes_after_a_checkpoint_is_kept(client):
    session = client.open(durable=True, stateful=True)
    wait = "while not os.path.exists('go'): time.sleep(0.01)\n    found.append(1); os.remove('go')"
    value(client, session, f"import os, threading, time; found = []\ndef wait():\n    {wait}")
    value(client, session, "threading.Thread(target=wait).start()")
    client.act(session, "checkpoint")
    client.call("PUT", f"/v1/sessions/{session}/files/go", b"")
    wait_for(lambda: client.call("GET", f"/v1/sessions/{session}/stat/go").status == 404, "the thread")
    client.act(session, "park")
    assert value(client, session, "found") == "[1]"


def test_pause_stops_processes_and_parking_ends_them(client):
    session = client.open()
    here = f"/v1/sessions/{session}"
    ticks = "while :; do date +%s.%N >>ticks; sleep 0.05; done"
    client.call("POST", f"{here}/processes", {"command": ticks, "timeout": 60})
    client.call("POST", f"{here}/processes", {"command": "echo $$ >stopped; kill -STOP $$"})
    succeeded(
        client.run("until [ -s ticks ] && grep -qs stopped /proc/$(cat stopped)/status; do :; done", "bash", session)
    )
    paused = client.act(session, "pause")
    began = time.time()
    time.sleep(1)
    assert (paused["state"], paused["durable"], client.info(session)["state"]) == ("paused", True, "paused")
    ended = time.time()
    wait_for(lambda: float(client.call("GET", f"{here}/files/ticks").body.split()[-1]) > ended, "another tick")
    assert [
        each for each in client.call("GET", f"{here}/files/ticks").body.split() if began < float(each) < ended
    ] == []
    assert "stopped" in succeeded(client.run("grep State /proc/$(cat stopped)/status", "bash", session))
    client.act(session, "park")
    assert client.act(session, "resume")["woke"]["lost_processes"] >= 2
    assert client.call("GET", f"{here}/processes").json()["processes"] == []


def test_only_a_change_is_written(client, daemon):
    session = client.open(durable=True)

    def written(code):
        succeeded(client.run(code, session=session))
        before = {path: path.read_bytes() for path in daemon.store.rglob("*") if path.is_file()}
        has_written = client.act(session, "checkpoint")["written"]
        assert has_written == (
            before != {path: path.read_bytes() for path in daemon.store.rglob("*") if path.is_file()}
        )
        return has_written

    mapped = "import mmap; f = open('/tmp/f', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 66"
    codes = [
        "open('/tmp/f', 'w').write('A')",
        "print(open('/tmp/f').read())",
        mapped,
        "1",
        "import os; os.chmod('/tmp/f', 0)",
    ]
    assert list(map(written, codes)) == [True, False, True, False, True]
    assert len(list(daemon.store.glob(f"data/*{session}*"))) == 2


@pytest.mark.parametrize("durable", [False, True])
def test_forks_start_alike_and_go_their_own_ways(client, daemon, durable):
    session = client.open(stateful=True, durable=durable, env={"A": "1"}, labels={"k": "v"}, name="parent")
    value(client, session, "import os; x = [0]; open('f', 'w').write('0')")
    forks = client.act(session, "fork", count=3)["ids"]
    for number, each in enumerate(forks, 1):
        value(client, each, f"x.append({number}); open('f', 'a').write('{number}')")
    seen = [value(client, each, "x, open('f').read(), os.environ['A']") for each in (session, *forks)]
    assert seen == ["([0], '0', '1')", *(f"([0, {n}], '0{n}', '1')" for n in (1, 2, 3))]
    assert {(each["durable"], each["name"], each["labels"]["k"]) for each in map(client.info, forks)} == {
        (durable, None, "v")
    }
    assert bool(list(daemon.store.glob("data/*"))) == durable
    too_many = client.call("POST", f"/v1/sessions/{session}/fork", {"count": 8})
    assert too_many.status == (201 if durable else 429)
    assert len(client.call("GET", "/v1/sessions").json()["sessions"]) == (12 if durable else 4)


def test_a_snapshot_outlives_its_session_and_keeps_its_profile(client):
    session = client.open(stateful=True, env={"A": "1"})
    value(client, session, "x = 1")
    snapshot = client.act(session, "snapshots", name="start")["id"]
    assert client.call("POST", f"/v1/sessions/{session}/snapshots", {"name": "start"}).json()["code"] == "name_taken"
    value(client, session, "x = 2")
    client.end(session)
    assert [value(client, client.open(snapshot=each), "x") for each in (snapshot, "start")] == ["1", "1"]
    assert "profile" in client.call("POST", "/v1/sessions", {"snapshot": "start", "profile": "alone"}).json()["detail"]
    client.open(name="taken")
    assert client.call("POST", "/v1/sessions", {"snapshot": "start", "name": "taken"}).json()["code"] == "name_taken"
    too_many = {"snapshot": "start", "env": {f"V{n}": "" for n in range(1000)}}
    assert client.call("POST", "/v1/sessions", too_many).status == 413
    assert client.call("DELETE", "/v1/snapshots/start").status == 204
    assert client.call("POST", "/v1/sessions", {"snapshot": snapshot}).json()["code"] == "snapshot_not_found"


def test_strict_writes_nothing_and_imports_nothing(client):
    exported = client.call("GET", f"/v1/sessions/{client.open()}/export").body
    strict = f"/v1/sessions/{client.open(profile='strict')}"
    answers = [
        client.call("POST", f"{strict}/{action}") for action in ("pause", "park", "checkpoint", "fork", "snapshots")
    ]
    answers += [client.call("GET", f"{strict}/export"), client.call("POST", "/v1/import?profile=strict", exported)]
    answers += [client.call("POST", "/v1/sessions", {"profile": "strict", "durable": True})]
    assert {(each.status, each.json()["code"]) for each in answers} == {(403, "not_durable")}
    assert client.info(strict.rpartition("/")[2])["state"] == "live"


def test_the_command_line(client, daemon):
    def command(*words, **options):
        done = daemon.command("session", *words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    command("open", "--durable", "--name", "mine")
    command("exec", "mine", "sh", "-c", "echo kept >f")
    assert [command(action, "mine") for action in ("checkpoint", "pause", "resume", "park")] == [b""] * 4
    assert command("list").split()[-2:] == [b"mine", b"parked"]
    command("snapshot", "mine", "s")
    copies = [*command("fork", "mine", "2").split(), command("open", "--snapshot", "s").strip()]
    copies.append(command("import", "--name", "again", stdin=command("export", "mine")).strip())
    assert [command("download", each.decode(), "f") for each in copies] == [b"kept\n"] * 4
    assert [each["name"] for each in json.loads(command("snapshots", "--json"))] == ["s"]
    command("delete-snapshot", "s")
    assert command("gc") == b"deleted: 0 sessions, 0 checkpoints, 0 bytes\n"
    assert b"not for 'fork'" in daemon.command("session", "fork", "mine", "--name", "b").stderr
    assert b"does not start as a checkpoint" in daemon.command("session", "import", stdin=b"PK" * 99).stderr


@pytest.mark.parametrize("kind", [sandpool.Client, sandpool.AsyncClient])
def test_the_python_clients(client, daemon, kind):
    async def use(own):
        async def done(call):
            return await call if kind is sandpool.AsyncClient else call

        session, exported = await done(own.session(durable=True, stateful=True)), io.BytesIO()
        await done(session.run("x = 5; lazy = iter(i for i in [])"))
        assert [await done(session.checkpoint()), await done(session.checkpoint())] == [True, False]
        assert [(await done(step())).state for step in (session.pause, session.park)] == ["paused", "parked"]
        assert (await done(session.resume())).woke.lost_variables == ["lazy"]
        snapshot = await done(session.snapshot("s"))
        await done(session.export(exported))
        for misuse in (session.export, own.import_session):
            with pytest.raises(sandpool.BadRequest, match="opened with"):
                await done(misuse("a-path"))
        copies = [*await done(session.fork(2)), await done(own.session(snapshot="s"))]
        copies.append(await done(own.import_session(exported.getvalue(), name="imported")))
        results = [await done(each.run("x")) for each in copies]
        assert {(each.value, each.woke.recovered) for each in results} == {("5", False)}
        assert [(each.id, each.session) for each in await done(own.snapshots())] == [(snapshot, session.id)]
        await done(own.delete_snapshot(snapshot))
        assert len(await done(own.sessions())) == 5
        await done(own.close())

    asyncio.run(use(kind(f"unix://{daemon.socket}")))


def test_a_session_survives_a_rotation_to_a_new_image_a_restart_and_a_lost_sandbox(docker, tmp_path_factory):
    image = f"localhost/sandpool-test-rotated:{SUITE}"
    daemon = Daemon(docker.socket, tmp_path_factory.mktemp("d"))
    daemon.configure(image=image, pool={"min": 1}, session={"checkpoint_every": 1})
    check = "total(frame), open('upload').read()"
    docker.cli("tag", EXECUTOR, image)
    try:
        with daemon.running():
            client = daemon.client()
            session = client.open(durable=True, stateful=True, name="chat")
            client.call("PUT", f"/v1/sessions/{session}/files/upload", b"text")
            value(
                client,
                session,
                "import pandas; frame = pandas.DataFrame({'a': [1, 2]})\ndef total(f): return int(f.a.sum())",
            )
            docker.cli("build", "-qt", image, "-", stdin=f"FROM {EXECUTOR}\nLABEL {OWN_LABEL}\n".encode())
            client = daemon.client()
            assert daemon.command("rotate").returncode == 0
            wait_for(lambda: client.info(session)["state"] == "parked", "the session to leave the old image")
            assert value(client, session, check) == "(3, 'text')"
            assert len({each["image_digest"] for each in records(daemon.audit_log, event="run")}) == 2
        with daemon.running():
            client = daemon.client()
            assert client.call("POST", "/v1/sessions", {"name": "chat"}).json()["id"] == session
            assert value(client, "chat", f"later = 1; {check}") == "(3, 'text')"
            ran = records(daemon.audit_log, event="run")[-1]["seq"]
            wait_for(
                lambda: any(each["seq"] > ran for each in records(daemon.audit_log, action="checkpoint")),
                "a checkpoint",
            )
            docker.cli("kill", client.info(session)["sandbox"])
            result = wait_for(
                lambda: (each := client.try_run(f"later, {check}", session=session).json()).get("woke") and each,
                "a wake",
            )
            assert (result["blocks"][0]["value"], result["woke"]["recovered"]) == ("(1, 3, 'text')", True)
            assert "old, and any later changes are lost" in result["hint"]
    finally:
        docker.cli("rmi", image)


def test_an_idle_session_gives_up_the_libraries_and_gets_them_back(serve):
    client = serve(image=EXECUTOR, pool={"min": 1}, python={"unload_after": 4}).client()
    session = client.open()
    succeeded(client.run("sleep 999 & echo $! >pid", "bash", session))
    name = client.info(session)["sandbox"]

    def server():
        return [each["fork_server"] for each in client.status()["sandboxes"] if each["name"] == name]

    wait_for(lambda: server() == ["plain"], "the libraries to go")
    code = "import os, pandas; print(pandas.Series([1, 2]).sum(), os.kill(int(open('pid').read()), 0))"
    assert succeeded(client.run(code, session=session)) == "3 None\n"
    assert server() == ["preloaded"]
    client.end(session)
    wait_for(lambda: server() == [], "that sandbox to be retired")
