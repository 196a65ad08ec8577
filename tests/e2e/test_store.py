"""The store under faults: crashes, a full disk, a bucket that is cut off, damage, and two daemons."""

import contextlib
import http.client
import itertools
import os
import pickle
import random
import shutil
import signal
import time

import bucket
import checkpoints as made
import pytest
from daemon import Daemon
from harness import BUILD, BUSYBOX, EXECUTOR, ROOT, SUITE, records, succeeded, wait_for
from test_places import tenants

SAMPLES = ROOT / "tests/samples"


@pytest.fixture
def new_daemon(docker, tmp_path_factory):
    def make(store=None, sections=None, **profile):
        daemon = Daemon(docker.socket, tmp_path_factory.mktemp("d"))
        daemon.env |= bucket.CREDENTIALS
        daemon.configure(
            sections={"store": store} | (sections or {}), **{"image": BUSYBOX, "pool": {"min": 1}} | profile
        )
        return daemon

    return make


@pytest.fixture(scope="module")
def s3():
    with bucket.seaweedfs() as port:
        yield port


@pytest.fixture
def relay(s3, request):
    with contextlib.closing(bucket.Relay(s3)) as made_relay:
        made_relay.prefix = f"tests/{SUITE}-{random.getrandbits(32)}"
        made_relay.store = {"bucket": f"http://127.0.0.1:{made_relay.port}/{made_relay.prefix}"}
        yield made_relay


def write(client, session, text):
    """In several files, one of them larger than a piece."""
    succeeded(client.run(f"echo {text} >a; head -c 200k /dev/urandom >noise; echo {text} >/tmp/z", "sh", session))


def read(client, session):
    result = client.run("cat a /tmp/z; wc -c <noise", "sh", session)
    first, last, size = succeeded(result).split()
    assert (first, size) == (last, "204800")
    return first, result.get("woke")


def failures(client):
    (line,) = [
        each for each in client.call("GET", "/metrics").body.splitlines() if b'checkpoints_total{result="error' in each
    ]
    return int(line.split()[-1])


@pytest.mark.parametrize(
    "action", ["park", *(pytest.param(each, marks=pytest.mark.long) for each in ("checkpoint", "resume"))]
)
def test_a_crash_at_every_step_leaves_the_old_checkpoint_or_the_new(new_daemon, action):
    daemon = new_daemon(sections={"audit": {"fsync": "never"}})
    trigger = daemon.folder / "crash"
    daemon.binary = BUILD / "sandpool"
    daemon.env |= {"LD_PRELOAD": str(BUILD / "crash.so"), "CRASH_FILE": str(trigger)}
    allowed, outcomes = set(), set()
    for step in itertools.count(1):
        with daemon.running():
            client = daemon.client()
            if step == 1:
                client.open(durable=True, name="s")
            else:
                text, woke = read(client, "s")
                assert (text in allowed, woke["warning"]) == (True, None)
                outcomes.add(text[:3])
            write(client, "s", f"old{step}")
            client.act("s", "park" if action == "resume" else "checkpoint")
            allowed = {f"old{step}"}
            if action != "resume":
                write(client, "s", f"new{step}")
                allowed.add(f"new{step}")
            trigger.write_text(str(step))
            try:
                client.act("s", action)
                break
            except (http.client.HTTPException, ConnectionError):
                assert daemon.process.wait() == -signal.SIGKILL
            finally:
                trigger.unlink()
    assert step > 8
    assert outcomes == ({"old"} if action == "resume" else {"old", "new"})


def test_a_full_disk_keeps_the_session_live_and_raises_an_alert(new_daemon):
    daemon = new_daemon(session={"idle": 1})
    daemon.store.mkdir(parents=True)
    mount = f'mount -t tmpfs -o size=1m small {daemon.store} && exec "$@"'
    with daemon.running(wrapper=["unshare", "-rm", "sh", "-c", mount, "sh"]):
        client = daemon.client()
        session = client.open(durable=True)
        write(client, session, "kept")
        succeeded(client.run("head -c 2m /dev/urandom >large", "sh", session))
        wait_for(lambda: failures(client) > 0, "an alert")
        refusal = client.call("POST", f"/v1/sessions/{session}/park")
        assert (refusal.status, refusal.json()["code"]) == (503, "store_failed")
        assert "No space left" in refusal.json()["detail"]
        assert "No space left" in daemon.log()
        assert read(client, session) == ("kept", None)
        succeeded(client.run("rm large", "sh", session))
        client.act(session, "park")
        assert read(client, session)[0] == "kept"


def test_a_quota_is_each_tenants_own(new_daemon):
    with new_daemon({"quota": "1m"}, tenants("a", "b")).running() as daemon:
        a, b = map(daemon.client, "ab")
        first, second, others = a.open(durable=True), a.open(durable=True), b.open(durable=True)
        for client, session in ((a, first), (a, second), (b, others)):
            succeeded(client.run("head -c 600k /dev/urandom >f", "sh", session))
        a.act(first, "park")
        b.act(others, "park")
        assert a.call("POST", f"/v1/sessions/{second}/park").json()["code"] == "quota_exceeded"
        assert a.info(second)["failed_checkpoints"] > 0
        a.end(first)
        assert a.act(second, "park")["failed_checkpoints"] == 0


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        *(("retention", each, "30d") for each in ("30", "1M", "4w")),
        ("quota", "10", "10 bytes"),
        ("path", __file__, "folder"),
    ],
)
def test_a_setting_that_would_lose_sessions_is_refused_at_the_start(new_daemon, key, text, cause):
    daemon = new_daemon({key: text})
    refusal = daemon.command("serve", "--config", daemon.config, DOCKER_HOST=daemon.env["DOCKER_HOST"])
    assert cause in refusal.stderr.decode()


def test_a_full_quota_keeps_no_borrowed_place(new_daemon):
    with new_daemon({"quota": "1m"}, tenants("a", "b"), pool={"max": 4}).running() as daemon:
        a, b = map(daemon.client, "ab")
        held = [a.open(durable=True) for _ in range(2)]
        for each in held:
            succeeded(a.run("head -c 2m /dev/urandom >f", "sh", each))
        b.open()
        (parked,) = [each for each in held if a.info(each)["state"] == "parked"]
        assert a.call("POST", "/v1/sessions", {"durable": True}).json()["code"] == "quota_exceeded"
        a.end(*set(held) - {parked})
        assert succeeded(a.run("wc -c <f", "sh", parked)) == "2097152\n"


def test_another_pool_with_a_shorter_retention_deletes_nothing(new_daemon, tmp_path):
    with new_daemon({"path": str(tmp_path), "retention": "none"}).running() as daemon:
        daemon.client().open(durable=True, name="kept")
    with new_daemon({"path": str(tmp_path), "retention": "1ms"}).running() as other:
        assert (other.client().call("POST", "/v1/gc").json()["sessions"], other.client().info("kept")["state"]) == (
            0,
            "parked",
        )


def test_gc_deletes_what_has_expired_and_what_a_crash_left(new_daemon):
    with new_daemon({"retention": "2s"}).running() as daemon:
        client = daemon.client()
        parked, live = client.open(durable=True, name="old"), client.open(durable=True)
        client.act(live, "snapshots")
        client.act(live, "checkpoint")
        client.act(parked, "park")
        (own,) = daemon.store.glob(f"data/*{live}*")
        stem = own.name.rpartition("-")[0]
        for name in (f"{stem}-1.orphan", f"{stem}-{int(time.time() * 1000)}.young"):
            own.with_name(name).write_bytes(b"x")
        wait_for(lambda: client.call("GET", f"/v1/sessions/{parked}").status == 404, "its retention to pass")
        collected = client.call("POST", "/v1/gc").json()
        assert (collected["sessions"], collected["checkpoints"]) == (1, 2)
        assert [len(list(daemon.store.glob(f"{kind}/*"))) for kind in ("sessions", "snapshots", "data", "names")] == [
            1,
            1,
            3,
            0,
        ]


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "first byte": lambda data, _: flip(data, 0),
    "mark": lambda data, _: flip(data, 30),
    "middle": lambda data, _: flip(data, len(data) // 2),
    "last byte": lambda data, _: flip(data, len(data) - 1),
    "cut": lambda data, _: data[:-1],
    "halved": lambda data, _: data[: len(data) // 2],
    "empty": lambda *_: b"",
    "longer": lambda data, _: data + data[56:],
    "swapped": lambda _, older: older,
}


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(new_daemon, tmp_path, is_encrypted):
    (tmp_path / "key").write_text("k" * 32)
    with new_daemon({"key_file": str(tmp_path / "key")} if is_encrypted else None).running() as daemon:
        client = daemon.client()
        for name, spoil in DAMAGE.items():
            session = client.open(durable=True)
            for text in ("older", "newer"):
                write(client, session, text)
                client.act(session, "park")
            older, newer = sorted(daemon.store.glob(f"data/*{session}*"))
            newer.write_bytes(spoil(newer.read_bytes(), older.read_bytes()))
            if name == "middle":
                assert read(client, client.act(session, "fork")["ids"][0])[0] == "older"
            text, woke = read(client, session)
            assert (text, woke["recovered"], "is damaged" in woke["warning"]) == ("older", True, True), name
            client.act(session, "park")
            for path in daemon.store.glob(f"data/*{session}*"):
                path.unlink()
            refusal = client.try_run("", "sh", session)
            assert (refusal.status, refusal.json()["code"], client.info(session)["state"]) == (
                410,
                "checkpoint_damaged",
                "parked",
            )
            client.end(session)


def test_a_checkpoint_that_has_outgrown_its_profile_falls_back_or_waits_for_room(new_daemon):
    daemon = new_daemon()
    with daemon.running():
        client = daemon.client()
        two, one = client.open(durable=True), client.open(durable=True)
        write(client, two, "small")
        client.act(two, "checkpoint")
        for each in (two, one):
            succeeded(client.run("head -c 3m /dev/zero >large", "sh", each))
    roomy = daemon.config.read_text()
    daemon.configure(image=BUSYBOX, limits={"workspace": "2m"})
    with daemon.running():
        assert "limits.workspace" in read(daemon.client(), two)[1]["warning"]
        assert daemon.client().try_run("", "sh", one).json()["code"] == "checkpoint_too_large"
    daemon.config.write_text(roomy)
    with daemon.running():
        assert succeeded(daemon.client().run("wc -c <large", "sh", one)) == "3145728\n"


def test_a_hostile_checkpoint_harms_only_its_own_sandbox(new_daemon):
    into_link = made.record(made.SYMLINK, "l", "/proc/self", *made.TIMES) + made.record(made.FOLDER, "l")
    zeros = made.record(made.FILE, "f", 1, 0, "") + made.record(made.BYTES, 0, bytes(1 << 19)) * 60
    refused = {
        "up": made.mount(made.file("../tmp/x")),
        "dots": made.mount(made.record(made.FOLDER, "..")),
        "absolute": made.mount(made.file("/tmp/x")),
        "into a link": made.mount(into_link),
        "through a link": made.mount(made.record(made.SYMLINK, "l", "/proc/self/fd/1", *made.TIMES), made.file("l")),
        "another mount": made.mount(made.file("mem"), path="/proc/self"),
        "no mount": made.file("x"),
        "device": made.mount(made.record(made.NODE, "d", 0o20666, *made.TIMES)),
        "label": made.mount(made.record(made.ATTRIBUTE, "security.capability", b"x")),
        "unknown link": made.mount(made.record(made.LINK, "x", 7)),
        "too deep": made.mount(made.record(made.FOLDER, "d") * 500),
        "left open": made.record(made.MOUNT, ""),
        "closed twice": made.mount() + made.record(made.CLOSE, 0, *made.TIMES),
        "noise": random.Random(1).randbytes(3000),
        "too large": made.mount(zeros),
    }
    files = {name: made.exported(each) for name, each in refused.items()}
    files["no section"] = made.exported()
    files["a label"] = made.exported(made.mount(), labels=["no value"])
    files["a context"] = made.exported(made.mount(), contexts=[{"id": "x", "language": "python", "cwd": "../.."}])
    limits = {"memory": "16m", "workspace": "1m", "tmp": "1m", "shm": "1m"}
    others = {"python": {"image": EXECUTOR, "limits": {"timeout": 3}, "pool": {"min": 0}, "python": {"preload": []}}}
    others["listed"] = {"languages": ["python"], "pool": {"min": 0}}
    with new_daemon(limits=limits, others=others).running() as daemon:
        client = daemon.client()
        neighbour = client.open()
        write(client, neighbour, "mine")
        for name, data in files.items():
            with contextlib.closing(daemon.client()) as importer, contextlib.suppress(BrokenPipeError):
                assert importer.call("POST", "/v1/import", data).json()["code"].startswith("checkpoint_"), name
        assert len(records(daemon.audit_log, action="import", session=None)) == len(files)
        assert succeeded(client.run("ls /tmp /workspace", "sh")).split() == ["/tmp:", "home", "/workspace:"]

        class Bomb:
            def __reduce__(self):
                return os.system, ("id -u >ran; kill -9 -1",)

        context = {"id": "python", "language": "python", "was_running": True}
        data = made.exported(made.mount(), pickle.dumps(Bomb()), contexts=[context], stateful=True)
        assert client.call("POST", "/v1/import?profile=listed", data).json()["code"] == "rejected"
        session = client.call("POST", "/v1/import?profile=python", data).json()["id"]
        result = client.run("cat ran", "sh", session)
        assert (succeeded(result) != "0\n", result["woke"]["lost_contexts"]) == (True, ["python"])
        assert len(records(daemon.audit_log, action="load", session=session)) == 1
        assert read(client, neighbour)[0] == "mine"


def test_a_key_hides_everything_and_can_be_changed(new_daemon, tmp_path):
    key = tmp_path / "key"
    daemon = new_daemon({"key_file": str(key)})
    key.write_text("none")
    with daemon.running():
        client = daemon.client()
        plain = client.open(durable=True)
        write(client, plain, "plain")
        client.act(plain, "park")
        key.write_bytes(b"\xef\xbb\xbf" + b"1" * 32 + b"\r\n")
        assert "add the line 'none'" in client.try_run("", "sh", plain).json()["detail"]
        key.write_text("1" * 32 + "\nnone\n")
        assert read(client, plain)[0] == "plain"
        client.act(plain, "park")
        key.write_text("1" * 32)
        assert read(client, plain)[0] == "plain"
        client.end(plain)
        session = client.open(durable=True, name="a-telling-name", env={"TOKEN": "a-telling-value"})
        write(client, session, "a-telling-text")
        client.act(session, "park")
        stored = [path.read_bytes() for path in daemon.store.glob("*/*")]
        assert (len(stored), [each for each in stored if b"telling" in each]) == (3, [])
        assert "encrypted" in client.call("POST", "/v1/import", max(stored, key=len)).json()["detail"]
        key.write_text("b" * 32)
        assert client.try_run("", "sh", session).json()["code"] == "wrong_key"
        assert client.call("GET", "/v1/sessions").json()["sessions"] == []
        wait_for(lambda: "kept, but not listed" in daemon.log(), "a warning")
        key.write_text("# the new one\n" + "B" * 32 + " \r\n\n" + "1" * 32)
        client.act(session, "resume")
        client.act(session, "park")
        key.write_text("b" * 32)
        assert read(client, "a-telling-name")[0] == "a-telling-text"
    key.write_text("short")
    refusal = daemon.command("serve", "--config", daemon.config, DOCKER_HOST=daemon.env["DOCKER_HOST"])
    assert b"at least 32 characters" in refusal.stderr


@pytest.mark.parametrize("sample", ["store-1", "store-1-encrypted"])
def test_a_store_of_format_1_still_opens(new_daemon, sample):
    key = {"key_file": str(SAMPLES / "store-1.key")} if "encrypted" in sample else {}
    daemon = new_daemon({"retention": "none"} | key, image=EXECUTOR, python={"preload": []})
    shutil.copytree(SAMPLES / sample, daemon.store)
    check = "import os; greet(Point(2)), open('a/link').read(), os.stat('f').st_nlink, os.environ['GREETING']"
    with daemon.running():
        client = daemon.client()
        imported = client.call("POST", "/v1/import", (SAMPLES / "export-1").read_bytes()).json()["id"]
        for session in ("sample", client.open(snapshot="sample"), imported):
            result = client.run(check, session=session)
            assert result["blocks"][0].get("value") == "('hello 2', 'text', 2, 'hello')", result
            assert result["woke"]["lost_variables"] == ["lock"]


def test_any_daemon_wakes_a_session_from_the_bucket(new_daemon, relay, s3):
    with new_daemon(relay.store).running() as first, new_daemon(relay.store).running() as second:
        one, two = first.client(), second.client()
        session = one.open(durable=True, name="shared")
        write(one, session, "one")
        assert (two.try_run("", "sh", session).json()["code"], two.info("shared")["state"]) == (
            "session_elsewhere",
            "live",
        )
        one.act(session, "snapshots", name="s")
        first.process.terminate()
        first.process.wait()
        assert read(two, "shared")[0] == read(two, two.open(snapshot="s"))[0] == "one"
        two.end("shared")
        assert two.call("DELETE", "/v1/snapshots/s").status == 204
        assert list(second.store.iterdir()) == []
    assert b"<Key>" not in bucket.request(s3, "GET", f"tests?list-type=2&prefix={relay.prefix[6:]}")[1]


@pytest.mark.long
def test_a_bucket_that_is_cut_off_at_any_request_loses_nothing(new_daemon, relay):
    with new_daemon(relay.store).running() as daemon:
        client = daemon.client()
        session = client.open(durable=True)
        for fate, action, is_new in itertools.product(("before", "after"), ("park", "resume"), (False, True)):
            for spared in itertools.count():
                if is_new:
                    client.end(session)
                    session = client.open(name=f"{fate}-{action}-{spared}")
                write(client, session, text := f"{fate}{action}{spared}")
                if action == "resume":
                    client.act(session, "park")
                seen = itertools.count()

                def spoil(piece, seen=seen, spared=spared, fate=fate):
                    if b" HTTP/1.1" in piece and b"/holders/" not in piece and (count := next(seen)) >= spared:
                        return fate if count == spared else "before"
                    return None

                relay.spoil = spoil
                answer = client.call("POST", f"/v1/sessions/{session}/{action}")
                relay.spoil = lambda _: None
                assert answer.status in (200, 503), answer.body
                found, woke = read(client, session)
                assert (found, woke and woke["warning"]) == (text, None)
                if next(seen) <= spared:
                    break
            assert spared >= 3
        assert failures(client) > 0


def test_two_daemons_that_both_believe_they_hold_a_session_cannot_both_publish(new_daemon, relay):
    with new_daemon(relay.store).running() as first, new_daemon(relay.store).running() as second:
        one, two = first.client(), second.client()
        session = one.open(durable=True)
        write(one, session, "saved")
        one.act(session, "checkpoint")
        first.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(
                lambda: two.try_run("true", "sh", session).status == 200 or time.sleep(0.5), "the other to take over"
            )
        finally:
            first.process.send_signal(signal.SIGCONT)
        write(one, session, "stale")
        write(two, session, "second")
        assert one.call("POST", f"/v1/sessions/{session}/checkpoint").json()["code"] == "session_elsewhere"
        two.act(session, "park")
        assert read(one, session)[0] == "second"


@pytest.mark.parametrize("where", ["folder", "bucket"])
def test_limits_can_hold_for_all_daemons_together(new_daemon, relay, tmp_path, where):
    store = (relay.store if where == "bucket" else {"path": str(tmp_path)}) | {"shared_limits": True}
    limits = tenants("a", max_sessions=2)
    with new_daemon(store, limits).running() as first, new_daemon(store, limits).running() as second:
        one, two = first.client("a"), second.client("a")
        session = one.open()
        two.open()
        assert [each.call("POST", "/v1/sessions").status for each in (one, two)] == [429, 429]
        one.end(session)
        wait_for(lambda: two.call("POST", "/v1/sessions").status == 201, "the place to come free")
