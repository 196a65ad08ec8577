"""What is recorded, when, and what the chain shows."""

import gzip
import hashlib
import hmac
import json
import os
import re
import resource
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemon import Daemon
from harness import BUILD, BUSYBOX, EXECUTOR, ROOT, fenced, records, refused, succeeded, wait_for


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def reject(command, count=1, padding=""):
    """The quickest way to a record, since it needs no container."""
    for _ in range(count):
        assert command.run(f"rm -rf / # {padding}", "--lang", "sh")["status"] == "rejected"


def verify(command, *args, **options):
    done = command.raw("audit", "verify", *args, **options)
    return done.returncode, (done.stdout + done.stderr).decode()


def test_a_run_is_recorded_whole(sandpool):
    code = "x = b'x' * (80 << 20)\nimport time\nwhile time.process_time() < 0.3: pass\ntime.sleep(0.5)\n"
    code += "open('made', 'w').write('out'); print('hi'); raise SystemExit(3)\n"
    (sandpool.folder / "given").write_text("in")
    result = sandpool.python(code, "--agent", "tester", "--file", "given")
    start, end = records(sandpool.audit_log)
    image = sandpool.engine.cli("inspect", "--format", "{{.Id}}", EXECUTOR).strip().removeprefix("sha256:")
    common = {"v": 1, "id": result["id"], "tenant": None, "agent": "tester", "session": None, "profile": "default"}
    common |= {"image_digest": f"sha256:{image}", "allowed": True, "violations": [], "sandbox": start["sandbox"]}
    block = {"block": 1, "language": "python", "sha256": sha256(code.encode()), "length": len(code)}
    given = [{"path": "given", "size": 2, "sha256": sha256(b"in")}]
    assert start == start | common | {"event": "start", "blocks": [block | {"code": code}], "input_files": given}
    outcome = {"event": "run", "status": "failed", "exit_code": 3, "stdout_bytes": 3, "stderr_bytes": 0, "error": None}
    assert end == end | common | outcome | {"files": result["files"], "duration_ms": result["duration_ms"]}
    assert 300 <= end["cpu_ms"] <= end["duration_ms"] - 500
    assert 80 << 20 < end["peak_memory_bytes"] < 120 << 20
    assert ("output" in end, "nonzero_exit" in end["alerts"], start["sandbox"][:9]) == (False, True, "sandpool-")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", end["time"])
    assert [path.stat().st_mode & 0o777 for path in (sandpool.audit_log, sandpool.audit_log.parent)] == [0o600, 0o700]


def test_requests_that_run_nothing_are_recorded_under_their_ids(once):
    results = [
        once.sh("rm -rf /"),
        once.run("prose"),
        once.sh("id", image="absent:1"),
        once.sh("id", flags=["--profile", "x"]),
    ]
    logged = records(once.audit_log)
    assert [(each["id"], each["status"], each["error"]) for each in logged] == [
        (each["id"], each["status"], each["error"]) for each in results
    ]
    assert (logged[0]["allowed"], logged[0]["alerts"], logged[0]["blocks"][0]["code"]) == (
        False,
        ["rejected"],
        "rm -rf /\n",
    )
    assert logged[0]["violations"] == results[0]["blocks"][0]["violations"]


@pytest.mark.parametrize(("ending", "events"), [(signal.SIGINT, [None, "cancelled"]), (signal.SIGKILL, [None])])
def test_the_start_is_there_while_the_code_runs(once, ending, events):
    with once.started("echo ran; sleep 600") as process:
        assert process.stdout.readline() == b"ran\n"
        assert [each["event"] for each in records(once.audit_log)] == ["start"]
        process.send_signal(ending)
        process.wait(60)
    assert [each.get("status") for each in records(once.audit_log)] == events
    wait_for(lambda: once.engine.own_containers() == [], "the container's end")


def test_code_can_be_a_hash_and_output_can_be_kept(once):
    once.configure(audit={"code": "hash", "output": True, "fsync": "always", "path": "other.jsonl"})
    succeeded(once.sh("echo ran # secret"))
    log = once.audit_log.with_name("other.jsonl")
    assert (b"secret" in log.read_bytes(), records(log, event="run")[0]["output"]) == (False, "ran\n")


@pytest.mark.parametrize(
    ("audit", "cause"),
    [
        ({"path": "/dev/full"}, "not a regular file"),
        ({"path": "/proc/absent/log"}, "cannot open"),
        ({"path": "../sandpool.yaml"}, "does not end in an audit record"),
        ({"path": "none", "stdout": True}, "only a daemon"),
        ({"key_file": "absent.key"}, "absent.key"),
    ],
)
def test_nothing_runs_without_its_record(once, audit, cause):
    once.configure(audit=audit)
    before = (once.folder / "sandpool.yaml").read_text()
    refused(once.sh("echo ran"), "nothing ran", cause)
    assert (once.folder / "sandpool.yaml").read_text() == before


def test_a_full_disk_stops_runs_and_leaves_the_log_whole(once):
    reject(once)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (once.audit_log.stat().st_size + 100,) * 2)

    done = once.raw("run", "--json", "--lang", "sh", "--image", BUSYBOX, stdin=b"echo ran", preexec_fn=limit_files)
    refused(json.loads(done.stdout), "File too large")
    assert (verify(once)[0], len(records(once.audit_log))) == (0, 1)


def test_it_can_be_turned_off(once):
    once.configure(audit={"enabled": False})
    assert (succeeded(once.sh("echo ran")), once.audit_log.exists()) == ("ran\n", False)


def reseal(line, key=None):
    """As docs/audit.md says a hash is made."""
    body = line[: line.rindex(b',"hash":')]
    return body + b',"hash":"%s"}\n' % (hmac.digest(key, body, "sha256").hex() if key else sha256(body)).encode()


def test_verify_finds_each_kind_of_tampering(once):
    reject(once, 4)
    a, b, c, d = lines = once.audit_log.read_bytes().splitlines(keepends=True)
    assert list(map(reseal, lines)) == lines
    assert verify(once) == (0, f"intact: 4 records, up to the end of {once.audit_log}\nhead: {json.loads(d)['hash']}\n")
    edited = b.replace(b"rm -rf", b"ls -ld")
    for changed, words in [
        ([a, edited, c, d], ":2: the record was edited"),
        ([a, reseal(edited), c, d], ":3: the record does not follow"),
        ([a, c, d], ":2: record 3 stands where record 2 should"),
        ([b, c, d], ":1: record 2 stands where record 1 should"),
        ([a, c, b, d], "removed or reordered"),
        ([a, b, b, c, d], "removed or reordered"),
        ([a, b"{}\n", b, c, d], ":2: this is not an audit record"),
        ([a, b, c, d[:50]], "unfinished"),
        ([a, b, c, reseal(d.replace(b'"v":1', b'"v":2'))], "newer format"),
        ([a, b, c], "the last ones were removed"),
    ]:
        once.audit_log.write_bytes(b"".join(changed))
        code, said = verify(once)
        assert (code, words in said) == (1, True), said
    assert [verify(once, "--head", json.loads(line)["hash"], "-", stdin=a + b + c)[0] for line in (b, d)] == [0, 1]
    reject(once)
    assert "record 5 stands where record 4 should" in verify(once)[1]
    once.audit_log.write_bytes(a + b[:5])
    reject(once)
    assert "stands where record 2 should" in verify(once)[1]
    assert verify(once, "-", stdin=b"\xef\xbb\xbf" + b"".join(lines).replace(b"\n", b"\r\n") + b"\r\n")[0] == 0
    assert verify(once, "absent.jsonl")[0] == 125


def test_a_keyed_chain_cannot_be_rewritten_without_the_key(once):
    (once.folder / "key").write_bytes(b"0123456789abcdef\r\n")
    (once.folder / "wrong").write_bytes(b"fedcba9876543210")
    once.configure(audit={"key_file": "key"})
    reject(once)
    line = once.audit_log.read_bytes()
    assert (reseal(line, b"0123456789abcdef"), verify(once)[0]) == (line, 0)
    assert "wrong key" in verify(once, "--key-file", "wrong")[1]
    assert "is keyed" in verify(once, "--key-file", "none")[1]
    once.audit_log.write_bytes(reseal(line.replace(b'"keyed":true', b'"keyed":false')))
    assert "has no key" in verify(once)[1]
    assert "is not keyed" in once.sh("rm -rf /")["error"]


def test_a_log_of_format_1_opens(once):
    code, said = verify(once, ROOT / "tests/fuzz/seeds/audit/format-1")
    assert (code, said[:17]) == (0, "intact: 5 records")
    listed = once.raw("audit", "--json", ROOT / "tests/fuzz/seeds/audit/format-1").stdout
    assert list(map(json.loads, listed.splitlines())) == records(ROOT / "tests/fuzz/seeds/audit/format-1")


def test_writers_killed_in_mid_write_leave_a_log_that_goes_on(once):
    (once.folder / "big.sh").write_text("rm -rf / #" + "x" * (15 << 20))
    reject(once)

    def tear():
        size = once.audit_log.stat().st_size
        with subprocess.Popen(
            [BUILD / "sandpool", "run", "big.sh"], env=once.env, cwd=once.folder, stderr=subprocess.DEVNULL
        ) as process:
            while process.poll() is None and once.audit_log.stat().st_size == size:
                pass
            process.kill()
        torn = not once.audit_log.read_bytes().endswith(b"\n")
        if not torn:
            once.audit_log.unlink()
        reject(once)
        return torn

    wait_for(tear, "a kill in mid-write")
    assert verify(once)[0] == 0
    assert records(once.audit_log, event="recovered")[0]["fragment"].startswith('{"v":1,')


# logrotate's own "create" moves aside a file that a writer has made first, so config/logrotate makes it in this way.
REMADE = 'nocreate\npostrotate\numask 077; : >>"$1"\nendscript'


@pytest.mark.parametrize("how", [REMADE, "nocreate"], ids=["remade", "left to the writers"])
def test_processes_append_at_once_through_logrotate(once, how):
    once.binary = BUILD / "sandpool"
    reject(once)
    rule = f"{once.audit_log} {{\nrotate 999\n{how}\nmissingok\nnotifempty\ncompress\ndelaycompress\n}}"
    (once.folder / "logrotate.conf").write_text(rule)
    with ThreadPoolExecutor(6) as threads:
        writers = [threads.submit(reject, once, 20, "x" * 20000) for _ in range(6)]
        while not all(writer.done() for writer in writers):
            size = once.audit_log.stat().st_size if once.audit_log.exists() else 0
            if size > 100000:
                subprocess.run(
                    ["logrotate", "-f", "-s", "logrotate.state", "logrotate.conf"], cwd=once.folder, check=True
                )
        assert [writer.result() for writer in writers] == [None] * 6
    files = sorted(once.audit_log.parent.glob("audit*"), key=lambda file: -int(f"{file.name}.0".split(".")[2]))
    assert (len(files) > 2, verify(once, *files)[0], verify(once, files[1])[0]) == (True, 0, 0)
    assert (verify(once)[0], once.raw("audit", "--event", "run", "--json").stdout.count(b"\n")) == (0, 121)
    assert verify(once, files[0], *files[2:-1], files[1])[0] == 1
    text = b"".join((gzip.decompress if file.suffix == ".gz" else bytes)(file.read_bytes()) for file in files)
    assert text.count(b'"event":"run"') == 121


def test_text_from_a_sandbox_stays_text(once):
    once.configure(audit={"output": True})
    hostile = '\n{"v":1,"event":"run"}\r\x1b[2J\x9b\x7f\u2028\u202e'
    once.sh(f"printf '{hostile}\\377'; touch '{hostile}'", flags=["--agent", hostile])
    shown = [once.raw("audit", *flags).stdout for flags in ([], ["--json"], ["--summary"], ["--summary", "--json"])]
    for text in (once.audit_log.read_bytes(), *shown):
        assert all(line.isprintable() for line in text.decode().split("\n")), text
    assert ([each["agent"] for each in records(once.audit_log)], verify(once)[0]) == ([hostile] * 2, 0)


def test_filters_and_the_summary(once):
    first = once.sh("exit 2", flags=["--agent", "a"])["id"]
    reject(once, 2)

    def listed(*flags):
        return [json.loads(line)["id"] for line in once.raw("audit", "--json", *flags).stdout.splitlines()]

    assert listed("--agent", "a") == listed("--id", first) == [first] * 2
    assert listed("--status", "Failed") == listed("--alert", "nonzero_exit", "--since", "1h") == [first]
    assert (len(listed("--rule", "remove_root")), listed("--until", "2020-01-31T08:00+02:00")) == (2, [])
    summary = json.loads(once.raw("audit", "--summary", "--json").stdout)
    assert (summary["status"], summary["violations"]) == ({"failed": 1, "rejected": 2}, {"remove_root": 2})
    for flags in ["--since=31/01/2026", "--since=2026", "--status=rejectd", "--event=runs", "--alert=slow,rejected"]:
        assert once.raw("audit", flags).returncode == 125


def test_a_daemon_flags_runs_and_records_the_rest(serve):
    daemon = serve(sections={"audit": {"alerts": {"slow": 1}}})
    client = daemon.client()
    session = client.open()

    def alerts(code):
        (record,) = records(daemon.audit_log, event="run", id=client.run(code, "sh", session)["id"])
        assert record["session"] == session
        return set(record["alerts"])

    assert "slow" in alerts("sleep 1.1")
    assert ["large_output" in alerts(f"head -c {size} /dev/zero") for size in (100000, 100001)] == [False, True]
    assert ["repeated_code" in alerts(code) for code in ["id", "id", "ls", "id"]] == [False, False, False, True]
    client.call("PUT", f"/v1/sessions/{session}/files/a", b"abc")
    assert records(daemon.audit_log, event="upload")[0]["size"] == 3
    assert daemon.command("rotate").returncode == 0
    assert records(daemon.audit_log, event="rotation", reason="request", status="ok")[0]["image"] == BUSYBOX
    problem = client.try_run("id", "sh", "absent").json()
    assert records(daemon.audit_log, id=problem["id"])[0]["error"] == problem["detail"]

    daemon.audit_log.rename(daemon.folder / "moved")
    daemon.audit_log.mkdir()
    assert client.try_run("touch ran", "sh", session).status == 503
    daemon.audit_log.rmdir()
    assert succeeded(client.run("ls", "sh", session)) == "a\n"
    assert daemon.command("audit", "verify", "moved", daemon.audit_log).returncode == 0


def test_a_daemon_can_write_to_stdout_alone_and_stops_runs_when_that_stalls_or_closes(docker):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(docker.socket, folder)
        daemon.configure(image=BUSYBOX, pool={"min": 0}, sections={"audit": {"path": "none", "stdout": True}})
        with daemon.running(stdout=subprocess.PIPE):
            result = daemon.client().call("POST", "/v1/run", {"markdown": fenced(("sh", "echo ran"))}).json()
            lines = [daemon.process.stdout.readline() for _ in range(3)]
            assert [json.loads(line).get("id") for line in lines] == [None, result["id"], result["id"]]
            assert daemon.command("audit", "verify", "-", stdin=b"".join(lines)).returncode == 0
            assert daemon.client().try_run("id #" + "x" * 200000, "sh").status == 503
            os.read(daemon.process.stdout.fileno(), 1 << 20)
            assert daemon.client().run("id", "sh")["status"] == "ok"
            assert os.read(daemon.process.stdout.fileno(), 1 << 20).startswith(b'\n{"v":1,')
            daemon.process.stdout.close()
            assert (daemon.client().try_run("id", "sh").status, daemon.audit_log.exists()) == (503, False)
        daemon.configure(sections={"audit": {"path": os.devnull}})
        assert b"audit log cannot be written" in daemon.command("serve", "--config", daemon.config).stderr


def test_root_in_a_services_folder_follows_no_link_and_leaves_its_files_to_the_service(once):
    once.audit_log.parent.mkdir()
    os.chown(once.audit_log.parent, 65534, 65534)
    once.audit_log.symlink_to(once.folder / "roots-own")
    refused(once.sh("echo ran"), "symbolic links")
    assert not (once.folder / "roots-own").exists()
    once.audit_log.unlink()
    assert succeeded(once.sh("echo ran")) == "ran\n"
    assert [file.stat().st_uid for file in once.audit_log.parent.iterdir()] == [65534, 65534]
