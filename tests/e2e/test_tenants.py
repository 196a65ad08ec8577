"""Tokens, what a tenant can reach, and what it cannot take from another."""

import contextlib
import hashlib
import json
import os
import signal
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import contract
import pytest
from daemon import Daemon
from harness import BUSYBOX, free_port, records, succeeded, wait_for
from test_engines import make_certificate


def tenants(**settings):
    """Each one's token is its name."""
    entries = {
        name: {"tokens": [f"sha256:{hashlib.sha256(name.encode()).hexdigest()}"]} | own
        for name, own in settings.items()
    }
    return {"tenants": entries}


def test_a_tenant_reaches_nothing_of_anothers(serve):
    daemon = serve(observer=contract.check, sections=tenants(a={}, b={"audit": "b.jsonl"}, boss={"admin": True}))
    a, b, boss = map(daemon.client, ("a", "b", "boss"))
    session, ended = a.open(), a.open()
    a.end(ended)
    a.call("PUT", f"/v1/sessions/{session}/files/f", b"kept")
    run = {"blocks": [{"language": "sh", "code": "rm f"}]}
    tries = [("POST", "/run", run), ("POST", "/cancel", None), ("POST", "/restart", None), ("GET", "/files", None)]
    tries += [("GET", "/files/f", None), ("PUT", "/files/f", b"x"), ("DELETE", "/files/f", None)]
    for method, route, body in tries:
        assert {
            other.call(method, f"/v1/sessions/{each}{route}", body).status
            for each in (session, ended)
            for other in (b, boss)
        } == {404}
    assert b.call("DELETE", f"/v1/sessions/{session}").status == 404
    assert [len(each.call("GET", "/v1/sessions").json()["sessions"]) for each in (a, b, boss)] == [1, 0, 1]
    assert succeeded(a.run("cat f", "sh", session)) == "kept"
    boss.end(session)

    ids = {name: [client.run("id", "sh")["id"] for _ in range(5)] for name, client in [("a", a), ("b", b)]}
    own_log = daemon.audit_log.with_name("b.jsonl")
    of_a, of_b = records(daemon.audit_log, event="start"), records(own_log, event="start")
    assert ([each["id"] for each in of_b], {each["tenant"] for each in of_a}) == (ids["b"], {"a"})
    assert not {each["sandbox"] for each in of_a} & {each["sandbox"] for each in of_b}
    assert records(own_log, event="session", method="DELETE", session=session)[0]["error"].startswith("there is no")
    assert records(daemon.audit_log, event="session", method="DELETE", tenant="boss")[-1]["error"] is None

    def audit(*args):
        return daemon.command("audit", *args, "--config", daemon.config)

    assert (audit("verify").returncode, audit("--id", ids["b"][0][:8]).stdout.count(b"\n")) == (0, 3)
    own_log.write_bytes(own_log.read_bytes().replace(b'"id"', b'"di"', 1))
    assert [audit("verify", *flags).returncode for flags in ([], ["--tenant=b"], ["--tenant=a"], ["--tenant=c"])] == [
        1,
        1,
        0,
        125,
    ]


def test_rights(serve):
    others = {"other": {"image": BUSYBOX, "pool": {"min": 0}, "env": {"WHICH": "other"}}}
    rights = tenants(a={"profiles": ["other"]}, boss={"admin": True}, scraper={"metrics": True, "profiles": []})
    daemon = serve(observer=contract.check, others=others, sections=rights)

    def answers(token):
        routes = [("GET", "/v1/status"), ("POST", "/v1/rotate"), ("GET", "/metrics"), ("GET", "/healthz")]
        return [daemon.client(token).call(*route).status for route in routes]

    assert answers(None) == answers("boss") == [200] * 4
    assert (answers("a"), answers("scraper")) == ([403, 403, 403, 200], [403, 403, 200, 200])
    assert answers("guessed") == [401, 401, 401, 200]
    assert len(records(daemon.audit_log, event="login_failed", reason="wrong token", peer="uid 0")) == 3
    assert b"guessed" not in daemon.audit_log.read_bytes()
    assert records(daemon.audit_log, event="rotation")[-1]["tenant"] == "boss"
    a = daemon.client("a")
    assert succeeded(a.run("echo $WHICH", "sh")) == "other\n"
    assert (
        a.try_run("id", "sh", profile="default").status
        == a.call("POST", "/v1/sessions", {"profile": "x"}).status
        == 403
    )
    assert daemon.client("scraper").try_run("id", "sh").status == 403


def test_another_user_needs_a_token_even_on_an_open_socket(serve):
    daemon = serve(pool={"min": 0}, sections=tenants(a={}))
    for path in (daemon.socket, *list(daemon.socket.parents)[:4]):
        path.chmod(0o777)

    def answer(token):
        client = daemon.client(token)
        os.seteuid(65534)
        try:
            client.connect()
        finally:
            os.seteuid(0)
        return client.call("GET", "/v1/sessions").status

    assert (answer(None), answer("a")) == (401, 200)


def test_a_flood_of_failed_logins_is_counted_and_does_not_fill_the_log(serve):
    daemon = serve(pool={"min": 0}, sections=tenants(a={}))
    client = daemon.client("wrong")
    assert {client.call("GET", "/v1/sessions").status for _ in range(200)} == {401}
    assert len(records(daemon.audit_log, event="login_failed")) == 120
    assert b"\nsandpool_login_failures_total 200\n" in daemon.client().call("GET", "/metrics").body


def test_a_web_page_cannot_drive_the_daemon(serve):
    client = serve(pool={"min": 0}).client()
    for headers in [
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "site.example:8750"},
    ]:
        assert (
            client.call("POST", "/v1/sessions", **headers).status
            == client.call("GET", "/v1/status", **headers).status
            == 403
        )
    assert (
        client.call("OPTIONS", "/v1/run", Origin="https://site.example").headers["Access-Control-Allow-Origin"] is None
    )
    assert {
        client.call("GET", "/v1/status", Host=host).status for host in ("127.0.0.1:8750", "sandpool", "[::1]:1")
    } == {200}


def test_limits_on_sessions_and_rate(serve):
    daemon = serve(sections=tenants(a={"max_sessions": 1}, b={"runs_per_minute": 2}))
    a, b = daemon.client("a"), daemon.client("b")
    session = a.open()
    assert "max_sessions" in a.call("POST", "/v1/sessions").json()["detail"]
    assert [b.try_run("rm -rf /", "sh").status for _ in range(3)] == [200, 200, 429]
    assert "2 runs a minute" in records(daemon.audit_log, tenant="b")[-1]["error"]
    a.end(session)
    a.open()


def test_a_greedy_tenant_leaves_another_its_share(serve):
    daemon = serve(pool={"min": 1, "max": 4}, server={"queue": 6, "drain": 0}, sections=tenants(a={}, b={}))
    owner, a, b = daemon.client(), daemon.client("a"), daemon.client("b")
    a.open()
    assert a.call("POST", "/v1/sessions").status == 429
    with contextlib.ExitStack() as stack:
        body = json.dumps({"blocks": [{"language": "sh", "code": "sleep 600"}]})
        for waiting in range(4):
            greedy = stack.enter_context(contextlib.closing(daemon.client("a")))
            greedy.request("POST", "/v1/run", body, greedy.credentials)
            wait_for(lambda n=waiting: owner.sandboxes("busy") and owner.status()["queue"]["waiting"] == n, "its place")
        assert "share of the queue" in a.try_run("id", "sh").json()["detail"]
        for _ in range(600):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(str(daemon.socket))
        b = daemon.client("b")
        assert succeeded(b.run("echo ran", "sh", b.open())) == succeeded(b.run("echo ran", "sh")) == "ran\n"


def test_a_tenants_sessions_leave_it_a_place_for_one_shot_runs(serve):
    a = serve(sections=tenants(**{name: {} for name in "abcdef"})).client("a")
    assert [a.call("POST", "/v1/sessions").status for _ in range(2)] == [201, 429]
    assert succeeded(a.run("echo ran", "sh")) == "ran\n"


def test_tenants_take_turns_in_a_pool_too_small_for_all(serve):
    daemon = serve(pool={"min": 1, "max": 1}, sections=tenants(a={}, b={}))
    with ThreadPoolExecutor() as threads:
        outputs = threads.map(lambda name: succeeded(daemon.client(name).run("echo ran", "sh")), "ababab")
        assert list(outputs) == ["ran\n"] * 6
    served = {(each["sandbox"], each["tenant"]) for each in records(daemon.audit_log, event="start")}
    assert len(served) == len(dict(served))


@pytest.mark.parametrize(
    ("image", "event"), [(BUSYBOX, "reloaded"), ("absent:1", "reload_failed")], ids=["good", "failing"]
)
def test_a_reload_revokes_a_token_and_ends_its_sessions(serve, image, event):
    daemon = serve(sections=tenants(a={}, b={}))
    a, b = daemon.client("a"), daemon.client("b")
    _, kept = a.open(), b.open()
    daemon.configure(image=image, sections=tenants(b={}))
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: [each["id"] for each in daemon.client().status()["sessions"]] == [kept], "the session's end")
    assert (a.try_run("id", "sh").status, b.try_run("id", "sh", kept).status) == (401, 200)
    wait_for(lambda: records(daemon.audit_log, event=event), "its record")


def test_a_new_token_works_over_tls(docker):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(docker.socket, folder)
        made = daemon.command("token", "team")
        token, entry = made.stdout.decode().strip(), made.stderr.decode().partition("\ntenants:")[2]
        assert (len(token) > 64, token in entry) == (True, False)
        make_certificate(daemon.folder / "tls")
        port = free_port()
        tls = {"certificate": f"{folder}/tls/cert.pem", "key": f"{folder}/tls/key.pem"}
        settings = f"server: {json.dumps({'listen': f'127.0.0.1:{port}', 'tls': tls})}\nengine: {{pull: never}}\n"
        daemon.config.write_text(f"{settings}profiles: {{default: {{image: '{BUSYBOX}'}}}}\ntenants:{entry}")
        with daemon.running(address=("127.0.0.1", port)):
            env = {"SANDPOOL_URL": f"https://127.0.0.1:{port}", "SANDPOOL_TOKEN": token}

            def run(**changes):
                done = daemon.command("run", "--lang", "sh", stdin=b"echo ran", **env | changes)
                return (done.stdout + done.stderr).decode()

            assert run(SANDPOOL_CA_FILE=tls["certificate"]) == "ran\n"
            assert "not trusted" in run()
            assert "token is missing" in run(SANDPOOL_CA_FILE=tls["certificate"], SANDPOOL_TOKEN="")
            assert "broke off" in run(SANDPOOL_URL=f"http://127.0.0.1:{port}")
            old = ["openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-cipher", "DEFAULT@SECLEVEL=0"]
            codes = [
                subprocess.run([*old, flag], input=b"", capture_output=True).returncode
                for flag in ("-tls1_1", "-tls1_2")
            ]
            assert codes == [1, 0]
        (daemon.folder / "tls/key.pem").write_text("not a key")
        assert b"cannot start TLS" in daemon.command("serve", "--config", daemon.config, **daemon.env).stderr
