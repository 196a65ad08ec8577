"""GET /v1/audit, and `sandpool audit` as the answer to "why did these runs fail?"."""

import contextlib
import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import contract
import pytest
from daemon import Daemon, serving
from harness import BUSYBOX, ROOT, background, records, wait_for
from test_tenants import tenants


def page(client, **query):
    answer = client.call("GET", f"/v1/audit?{urlencode(query)}")
    assert answer.status == 200, answer.body
    return answer.json()


def walk(client, way="before", **query):
    """Every page's records."""
    found, cursor = [], {"after": "start"} if way == "after" else {}
    while True:
        one = page(client, **query | cursor)
        found += one["records"]
        if not one["next"]:
            return found
        cursor = {way: one["next"]}


def ids(found):
    return [each["id"] for each in found]


def reject(client, note=""):
    return client.run(f"rm -rf / # {note}", "sh")["id"]


@contextlib.contextmanager
def following(daemon, token=None, query="", **headers):
    """Gives a function that reads on to the next `id` line, and gives the records before it and that cursor."""
    with contextlib.closing(daemon.client(token)) as client:
        client.request(
            "GET", f"/v1/audit{query}", headers=client.credentials | {"Accept": "text/event-stream"} | headers
        )
        with client.getresponse() as stream:
            assert stream.status == 200

            def read():
                found = []
                while (line := stream.readline()) and not line.startswith(b"id: "):
                    found += [json.loads(line[6:])] if line.startswith(b"data: ") else []
                return found, line[4:].decode().strip()

            yield read


@pytest.fixture(scope="module")
def python(docker):
    sections = tenants(a={}, b={"audit": "b.jsonl"}, boss={"admin": True})
    with serving(docker.socket, observer=contract.check, sections=sections, python={"preload": []}) as daemon:
        yield daemon


FAILURES = [
    ("python", "print('Error: no'); {}['k']", "KeyError"),
    ("python", "import json\ntry: 1 / 0\nexcept Exception: json.loads('')", "json.decoder.JSONDecodeError"),
    ("python", "raise ValueError('one\\nOtherError: two')", "ValueError"),
    ("python", "class Stop(Exception): pass\nraise Stop", "Stop"),
    ("python", "def f(:", "SyntaxError"),
    ("python", "raise SystemExit('usage: x')", None),
    ("js", "null.x", "TypeError"),
    ("js", "require('assert').equal(1, 2)", "AssertionError"),
    ("sh", "echo 'Error: x' >&2; exit 3", None),
    (
        "sh",
        r"""printf 'Exception in thread "main" java.io.IOException: x\n\tat M.main(M.java:1)\n' >&2; exit 1""",
        "java.io.IOException",
    ),
]


def test_a_failed_run_names_its_exception_and_keeps_the_message_out(python):
    client = python.client()
    for language, code, name in FAILURES:
        (record,) = page(client, id=client.run(code, language)["id"])["records"]
        assert (record["status"], record["exception"]) == ("failed", name and {"type": name}), code
        assert (record["blocks"][0]["code"].rstrip(), record["started"] <= record["time"]) == (code, True)


def test_a_graded_job_names_the_exception_of_its_first_failure(python):
    client = python.client()
    tests = [{"stdin": "1", "stdout": "1"}, {"stdin": "1", "code": "assert not x"}, {"stdin": "0", "stdout": "0"}]
    report = client.grade("x = 1 // int(input()); print(x)", tests)
    assert [test["verdict"] for test in report["tests"]] == ["accepted", "runtime_error", "runtime_error"]
    (record,) = page(client, id=report["id"])["records"]
    assert (record["status"], record["exception"]) == ("failed", {"type": "AssertionError"})


def test_a_log_that_keeps_output_has_the_message_and_the_pictures(serve):
    client = serve(image=None, sections={"audit": {"output": True}}).client()
    shown = "class P:\n def _repr_html_(s): return '<b>'\n def _repr_png_(s): return b'png'\n"
    shown += " def _repr_json_(s): return [[[[[[[[[1]]]]]]]]]\n"
    client.run(f"{shown}display(P()); raise KeyError('cell')", session=client.open(), context="python")
    client.run("raise ValueError('script ' + 'x' * 2000)")
    script, cell = page(client, event="run")["records"]
    assert cell["exception"] == {"type": "KeyError", "message": "'cell'"}
    assert script["exception"] == {"type": "ValueError", "message": ("script " + "x" * 2000)[:1000]}
    (bundle,) = cell["blocks"][0]["displays"]
    assert (bundle["text/html"], bundle["image/png"], "application/json" in bundle) == ("<b>", "cG5n", False)


def test_an_operator_learns_why_a_tenants_runs_failed(python):
    a = python.client("a")
    missing = [a.run("import absent_module", agent="why")["id"] for _ in range(3)]
    a.run("import other_module", agent="why")
    a.run("print(1)", agent="why")
    a.run("exit 4", "sh", agent="why")
    a.run("rm -rf /", "sh", agent="why")
    with tempfile.TemporaryDirectory() as elsewhere:
        remote = {"SANDPOOL_URL": f"unix:{python.socket}", "SANDPOOL_TOKEN": "boss", "HOME": elsewhere}

        def both(*args):
            """The route gives what the files give."""
            asked, read = (
                python.command("audit", *args, **remote),
                python.command("audit", "--config", python.config, *args),
            )
            assert (asked.returncode, asked.stdout) == (read.returncode, read.stdout), asked.stderr
            return asked.stdout.decode() or asked.stderr.decode()

        chosen = ["--tenant", "a", "--agent", "why", "--since", "1h"]
        causes = json.loads(both(*chosen, "--causes", "--json"))
        assert [(each["runs"], each["cause"]) for each in causes] == [
            (3, "ModuleNotFoundError"),
            (1, "ModuleNotFoundError"),
            (1, "exit code 4"),
            (1, "rejected by remove_root"),
        ]
        assert (causes[0]["latest"], "absent_module" in causes[0]["detail"]) == (missing[-1], True)
        assert both(*chosen, "--status", "failed").count("ModuleNotFoundError") == 4
        assert both(*chosen, "--summary").count("rejected") == 2
        whole = both("show", missing[0][:12])
        assert all(
            words in whole for words in ["exception   ModuleNotFoundError", "\n    import absent_module\n", "hint  "]
        )
        assert json.loads(both("show", "--json", missing[0])) == page(a, id=missing[0])["records"][0]
        assert "no run with that id" in both("show", "zz")
        assert "several runs" in both("show", "")
        assert "\x1b" not in both(
            "show", a.run("# \x1b]0;title\x07\nraise type('\\x1b[2J', (Exception,), {})", agent="x")["id"]
        )
    assert (
        'sandpool_tenant_results_total{tenant="a",status="rejected"} 1'
        in python.client().call("GET", "/metrics").body.decode()
    )


def test_every_run_that_did_not_succeed_is_found_and_errors_are_told_apart(serve):
    daemon = serve(sections={"audit": {"output": True}})
    client = daemon.client()
    client.run("true", "sh", agent="fine")
    client.run("exit 1", "sh")
    reject(client)
    for wrong in ({"profile": "absent"}, {"timeout": 7000}, {"timeout": 8000}):
        client.try_run("true", "sh", **wrong)
    found = walk(client, status="not_ok", join="false")
    assert [each["status"] for each in found] == ["error"] * 3 + ["rejected", "failed"]

    def audit(*args):
        done = daemon.command("audit", "--config", daemon.config, *args)
        return (done.stdout + done.stderr).decode()

    causes = json.loads(audit("--status", "not_ok", "--causes", "--json"))
    errors = [(each["runs"], "absent" in each["cause"]) for each in causes if each["cause"].startswith("error: ")]
    assert (errors, len(causes)) == ([(2, False), (1, True)], 4), causes
    assert "no failed run matches" in audit("--agent", "fine", "--causes")
    assert "no record matches" in audit("--agent", "fien", "--causes")
    assert "takes a session's id" in audit("--session", "my-name")
    assert "takes a session's id" not in audit("--session", "0123abcd")
    whole = audit("show", found[0]["id"])
    assert (whole.count(found[0]["error"]), "\noutput" in whole) == (1, False)
    daemon.configure(sections={"audit": {"path": "none", "stdout": True}})
    assert audit("verify").endswith("name a file, or - for stdin\n")
    assert "SANDPOOL_URL" in audit()


def test_a_session_is_found_without_the_runs_of_others(serve):
    daemon = serve()
    client = daemon.client()
    own, other = client.open(), client.open()
    first, _, _, last = (client.run("true", "sh", session)["id"] for session in (own, other, None, own))
    assert ids(walk(client, "after", session=own, event="run")) == [first, last]
    listed = daemon.command("audit", "--config", daemon.config, "--session", own, "--event", "run", "--json")
    assert ids(map(json.loads, listed.stdout.splitlines())) == [first, last]


def test_a_tenant_sees_only_its_own(python):
    owner, a, b, boss = map(python.client, (None, "a", "b", "boss"))
    made = [each.run("id", "sh", agent="mine")["id"] for each in (owner, a, b, a, b)]
    assert ids(walk(a, agent="mine", limit=1)) == [made[3], made[1]]
    assert ids(walk(b, "after", agent="mine", limit=1)) == [made[2], made[4]]
    assert (
        ids(walk(boss, agent="mine", limit=2)) == ids(walk(owner, "after", agent="mine", limit=2))[::-1] == made[::-1]
    )
    assert {each["tenant"] for each in walk(a, join="false")} == {"a"}
    assert (page(a, id=made[0])["records"], ids(walk(boss, tenant="b", agent="mine"))) == ([], [made[4], made[2]])
    assert a.call("GET", "/v1/audit?tenant=b").status == 403
    assert a.call("GET", f"/v1/audit?before={page(boss, limit=1)['next']}").status == 410
    assert python.client("nobody").call("GET", "/v1/audit").status == 401


def test_bad_queries_are_named(python):
    client = python.client("a")
    mark = page(client, since="2026-01-31 08:00+02:00", until="2999-01-31 08:00")["latest"].partition(".")[0]
    for query, status, words in [
        ("status=faild", 400, "status: 'faild' is not one of"),
        ("since=yesterday", 400, "since: 'yesterday' is not a time ago"),
        ("limit=0", 400, "from 1 to 1000"),
        ("limit=x", 400, "from 1 to 1000"),
        ("tennant=x", 400, "'tennant' in the query is not one of id, event, tenant,"),
        ("status=ok&limit=1&Status=failed", 400, "'status' is in the query more than once"),
        ("since=2026-01-31T08:00+02:00", 400, "write + as %2B"),
        ("before=x", 400, "not a cursor"),
        ("before=1.0&after=start", 400, "neither"),
        ("before=1.0", 410, "no longer has"),
        (f"before={mark}.5", 410, "no longer has"),
        (f"after={mark}.ffffffffffffffff", 410, "no longer has"),
    ]:
        answer = client.call("GET", f"/v1/audit?{query}")
        assert (answer.status, words in answer.json()["detail"]) == (status, True), query


def test_pages_give_what_reading_the_files_gives_through_rotation(serve):
    daemon = serve(pool={"min": 0})
    client, log, chance = daemon.client(), daemon.audit_log, random.Random(16)
    plain = []

    def rotate():
        plain.extend(records(log))
        for number in (3, 2):
            with contextlib.suppress(FileNotFoundError):
                log.with_name(f"audit.jsonl.{number}.gz").rename(log.with_name(f"audit.jsonl.{number + 1}.gz"))
        with contextlib.suppress(FileNotFoundError):
            log.with_name("audit.jsonl.2.gz").write_bytes(gzip.compress(log.with_name("audit.jsonl.1").read_bytes()))
        log.rename(log.with_name("audit.jsonl.1"))

    early = None
    for _ in range(3):
        for _ in range(12):
            reject(client, "x" * chance.choice([0, 100, 40000, 150000]))
        early = early or page(client, limit=5)
        rotate()
    reject(client)
    plain += records(log)
    with open(log, "ab") as file:
        file.write(b'{"v":1,"time":"unfinished')
    for limit in (1, 7, 1000):
        assert (
            walk(client, "after", join="false", limit=limit) == walk(client, join="false", limit=limit)[::-1] == plain
        )
    assert page(client, before=early["next"])["records"] == plain[:8][::-1]
    assert page(client, after=early["latest"], limit=3)["records"] == plain[13:16]
    for _ in range(10):
        since, until = sorted(chance.choice(plain)["time"] for _ in range(2))
        wanted = [each for each in plain if since <= each["time"] < until]
        assert walk(client, "after", since=since, until=until) == walk(client, since=since, until=until)[::-1] == wanted
    assert walk(client, "after", since="1000000d", until="9999-12-31T23:59:59Z") == plain


def rotated_once(daemon, suffix):
    """Gives the file that the log has become. Both that and the new one have a run."""
    reject(daemon.client(), random.Random(16).randbytes(20000).hex())
    old = daemon.audit_log.rename(f"{daemon.audit_log}{suffix}")
    reject(daemon.client())
    return old


@pytest.mark.parametrize("written", [0, 0.5, 1])
def test_a_file_that_is_being_compressed_is_read_once(serve, written):
    daemon = serve(pool={"min": 0})
    old = rotated_once(daemon, "-20260101")
    packed, plain = gzip.compress(old.read_bytes()), records(old) + records(daemon.audit_log)
    old.with_name(f"{old.name}.gz").write_bytes(packed[: int(len(packed) * written)])
    assert walk(daemon.client(), "after", join="false", limit=1) == walk(daemon.client(), join="false")[::-1] == plain
    assert [json.loads(line) for line in daemon.command("audit", "--json").stdout.splitlines()] == plain
    assert f"intact: {len(plain)} records".encode() in daemon.command("audit", "verify").stdout


@pytest.mark.parametrize(
    "endings",
    [
        [".2", ".1", "-20260101", "-20260102"],
        ["-20260101", "-20260102", ".10", ".9"],
        [".2", "-20260101", ".1", "-20260102"],
        [".20260101", "-20260102", ".20260103"],
        [".2026-01-01", ".2026-01-02"],
    ],
)
def test_rotated_files_are_read_oldest_first_whatever_their_endings(serve, endings):
    daemon = serve(pool={"min": 0})
    files = [rotated_once(daemon, ending) for ending in endings]
    for age, file in enumerate(files):
        os.utime(file, (age, age))
    plain = [record for file in [*files, daemon.audit_log] for record in records(file)]
    assert walk(daemon.client(), "after", join="false") == plain
    assert f"intact: {len(plain)} records".encode() in daemon.command("audit", "verify").stdout


def test_a_compressed_file_that_only_shares_a_name_is_read_too(serve):
    daemon = serve(pool={"min": 0})
    old = rotated_once(daemon, ".1")
    runs = ids(records(old, event="run") + records(daemon.audit_log, event="run"))
    old.with_name(f"{old.name}.gz").write_bytes(gzip.compress(old.read_bytes()))
    daemon.audit_log.rename(old)
    assert ids(walk(daemon.client(), "after", event="run")) == runs


def rotate_during(daemon, reading):
    """A pipe among the log's files holds the reader up, after it has listed them. Gives its result, and the runs."""
    old, pipe = rotated_once(daemon, "-20260101"), daemon.audit_log.with_name("audit.jsonl-20260102")
    runs = ids(records(old, event="run") + records(daemon.audit_log, event="run"))
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as threads:
        result = threads.submit(reading)
        with open(pipe, "wb"):
            pipe.unlink()
            daemon.audit_log.rename(f"{daemon.audit_log}-20260103")
            runs.append(reject(daemon.client()))
    return result.result(), runs


def test_a_rotation_in_the_middle_of_a_page_hides_no_file(serve):
    daemon = serve(pool={"min": 0})
    found, runs = rotate_during(daemon, lambda: walk(daemon.client(), "after", event="run"))
    assert ids(found) == runs


@pytest.mark.parametrize("action", [[], ["verify"]])
def test_the_command_says_that_the_files_moved_while_it_read_them(serve, action):
    daemon = serve(pool={"min": 0})
    done, _ = rotate_during(daemon, lambda: daemon.command("audit", *action))
    assert (done.returncode, b"was rotated while it was read" in done.stderr) == (125, True), done


def test_verify_does_not_pass_the_empty_file_that_a_rotation_left(serve):
    daemon = serve(pool={"min": 0})
    pipe = daemon.audit_log.with_name("audit.jsonl-20260101")
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as threads:
        verified = threads.submit(daemon.command, "audit", "verify")
        with open(pipe, "wb"):
            pipe.unlink()
            daemon.audit_log.rename(f"{daemon.audit_log}-20260102")
            daemon.audit_log.touch()
    assert (verified.result().returncode, verified.result().stdout) == (125, b"")


@pytest.mark.parametrize("action", [[], ["verify"]])
@pytest.mark.parametrize(("rotated", "exit_code"), [("audit.jsonl", 0), ("b.jsonl", 125)])
def test_a_rotation_does_not_matter_to_a_log_that_is_already_read(serve, action, rotated, exit_code):
    daemon = serve(pool={"min": 0}, sections=tenants(b={"audit": "b.jsonl"}))
    reject(daemon.client("b"))
    folder = daemon.audit_log.parent
    os.mkfifo(folder / "b.jsonl-20260101")
    with ThreadPoolExecutor(1) as threads:
        reading = threads.submit(daemon.command, "audit", *action, "--config", daemon.config)
        with open(folder / "b.jsonl-20260101", "wb"):
            (folder / rotated).rename(folder / f"{rotated}-20260102")
    done = reading.result()
    assert (done.returncode, b"b.jsonl was rotated" in done.stderr) == (exit_code, exit_code != 0), done


def test_a_runs_start_is_found_behind_other_records_and_stands_alone_until_it_ends(serve):
    daemon = serve()
    client, waiting = daemon.client(), daemon.client()
    session, code = client.open(), "until [ -e go ]; do sleep 0.05; done"
    waiting.request("POST", f"/v1/sessions/{session}/run", json.dumps({"blocks": [{"language": "sh", "code": code}]}))
    (start,) = wait_for(lambda: page(client, event="start")["records"], "the start")
    assert page(client, id=start["id"])["records"] == [start]
    assert b"not ended" in daemon.command("audit", "show", start["id"]).stdout
    daemon.audit_log.rename(f"{daemon.audit_log}.1")
    for _ in range(5):
        reject(client, "x" * 50000)
    client.call("PUT", f"/v1/sessions/{session}/files/go", b"")
    assert waiting.getresponse().status == 200
    (run,) = page(client, event="run", limit=1)["records"]
    assert (run["id"], run["started"], run["blocks"][0]["code"].rstrip()) == (start["id"], start["time"], code)
    assert page(client, id=start["id"], after="start")["records"] == [run]
    assert "start" not in {each["event"] for each in walk(client, limit=2)}


def test_a_log_of_format_1_can_be_searched_as_an_editor_saved_it(serve):
    daemon = serve(pool={"min": 0})
    seed = ROOT / "tests/fuzz/seeds/audit/format-1"
    old = daemon.audit_log.with_name("audit.jsonl.1")
    shutil.copy(seed, old)
    client, until = daemon.client(), records(daemon.audit_log)[0]["time"]
    assert walk(client, "after", join="false", until=until) == records(seed)
    joined = walk(client, event="run")
    assert all("code" in each["blocks"][0] for each in joined)
    assert any("started" in each for each in joined)
    old.write_bytes(b"\xef\xbb\xbf" + seed.read_bytes().replace(b"\n", b"\r\n") + b"no record\r\n")
    again = page(client, event="run")
    assert (again["records"], again["damaged"]) == (joined, 1)


def test_a_stream_follows_resumes_and_ends_at_a_reload(serve):
    daemon = serve(sections=tenants(a={}, b={}))
    a, b = daemon.client("a"), daemon.client("b")
    earlier = reject(a)
    with following(daemon, "a", "?event=run") as read:
        assert read()[0] == []
        reject(b)
        ran = a.run("echo ran", "sh")["id"]
        found, cursor = read()
        assert (ids(found), found[0]["blocks"][0]["code"].rstrip()) == ([ran], "echo ran")
    missed = reject(a)
    with following(daemon, "a", "?since=1h&rule=remove_root") as read:
        assert ids(read()[0]) == [earlier, missed]
    with following(daemon, "a", "?event=run", **{"Last-Event-ID": cursor}) as read:
        assert ids(read()[0]) == [missed]
        daemon.process.send_signal(signal.SIGHUP)
        assert read() == ([], "")
    argv = [daemon.binary, "audit", "--follow", "--since=1h", "--json", "--tenant=b", "--event=run"]
    with background(argv, env=daemon.env, stdout=subprocess.PIPE) as follower:
        follower.stdout.readline()
        assert reject(b) == json.loads(follower.stdout.readline())["id"]


def test_a_stream_ends_when_its_token_loses_its_rights_though_the_reload_fails(serve):
    daemon = serve(pool={"min": 0}, sections=tenants(revoked={"admin": True}, demoted={"admin": True}, b={}))
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(following(daemon, name, "?event=run")) for name in ("revoked", "demoted", "b")]
        assert [read()[0] for read in streams] == [[], [], []]
        daemon.configure(image="absent:1", sections=tenants(demoted={}, b={}))
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: records(daemon.audit_log, event="reload_failed"), "the reload's failure")
        later = reject(daemon.client("b"))
        assert [ids(read()[0]) for read in streams] == [[], [], [later]]
        assert daemon.client("demoted").call("GET", "/v1/status").status == 401


def test_a_daemon_that_logs_only_to_stdout_serves_its_latest_records(docker):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(docker.socket, folder)
        daemon.configure(image=BUSYBOX, pool={"min": 0}, sections={"audit": {"path": "none", "stdout": True}})
        with daemon.running(stdout=subprocess.DEVNULL):
            client = daemon.client()
            first = page(client)
            assert (first["source"], "4 MiB to 8 MiB" in first["note"]) == ("memory", True)
            made = [reject(client, "x" * 200000) for _ in range(60)]
            kept = ids(walk(client, "after", event="run"))
            assert (kept, 20 <= len(kept) <= 44) == (made[-len(kept) :], True)
            assert client.call("GET", f"/v1/audit?after={first['latest']}").json()["code"] == "cursor_expired"
            assert (
                b"logs to stdout" in daemon.command("audit", "--summary", SANDPOOL_URL=f"unix:{daemon.socket}").stderr
            )
        daemon.configure(image=BUSYBOX, pool={"min": 0}, sections={"audit": {"enabled": False}})
        with daemon.running():
            assert daemon.client().call("GET", "/v1/audit").json()["code"] == "audit_disabled"
