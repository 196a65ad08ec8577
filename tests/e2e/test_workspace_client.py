"""Sessions as workspaces, through both Python clients."""

import asyncio
import contextlib
import hashlib
import http.server
import io
import json
import os
import random
import signal
import socket
import subprocess
import tempfile
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from blocking import Blocking, running_loop
from daemon import Daemon, serving
from harness import EXECUTOR, PATIENCE, free_port, listens
from test_engines import make_certificate

import sandpool

NOISE = random.Random(12).randbytes(3 << 20)
ECHO_SERVER = """
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye")
server = socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Echo)
print("up", flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def daemon(docker):
    with serving(docker.socket, image=EXECUTOR, pool={"min": 1, "max": 4}, python={"preload": []}) as running:
        yield running


@pytest.fixture(params=["sync", "asyncio"])
def connect(request):
    with contextlib.ExitStack() as stack:
        if request.param == "sync":
            yield lambda url, **options: stack.enter_context(sandpool.Client(url, **options))
        else:
            loop = stack.enter_context(running_loop())
            yield lambda url, **options: stack.enter_context(Blocking(sandpool.AsyncClient(url, **options), loop))


@pytest.fixture
def client(connect, daemon):
    return connect(f"unix:{daemon.socket}")


@pytest.fixture
def session(client):
    with client.session() as opened:
        yield opened


@contextlib.contextmanager
def refused(kind, code):
    with pytest.raises(kind) as caught:
        yield
    assert caught.value.code == code, caught.value


def read_until(process, words, position=0):
    """Gives what it has printed by then, and the position after that."""
    seen = b""
    with contextlib.closing(process.output(position)) as output:
        for chunk in output:
            assert isinstance(chunk, sandpool.Chunk), seen
            if words in (seen := seen + chunk.data):
                return seen, chunk.end
    raise AssertionError("the output ended with no exit")


def fetch(port, page):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/{page}", timeout=PATIENCE
    ) as answer:
        return answer.read()


def test_a_real_job(client, tmp_path):
    project = tmp_path / "project"
    (project / "site").mkdir(parents=True)
    (project / "site/index.html").write_text("first draft")
    (project / "check.py").write_text(
        "import signal, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit('asked to stop'))\n"
        "import urllib.request\n"
        "print('waiting', flush=True)\n"
        "while urllib.request.urlopen('http://127.0.0.1:8000/').read() != b'edited': time.sleep(0.05)\n"
        "open('report.txt', 'w').write('saw the edit')\n"
        "print('passed', flush=True)\n"
        "time.sleep(600)\n"
    )
    with client.session(stateful=True) as session:
        session.upload_folder("app", project)
        assert session.run("answer = 42").ok
        server = session.start("python -u -m http.server 8000 --bind 127.0.0.1", cwd="app/site")
        read_until(server, b"Serving HTTP")

        tests = session.stream("python check.py", "bash", cwd="app", timeout=8)
        assert next(tests).text.startswith("waiting")
        session.upload("app/site/index.html", "edited")
        *_, result = tests
        assert (result.status, result.state_lost, result.blocks[0].stdout) == ("timeout", False, "waiting\npassed\n")
        again = session.exec(["python", "check.py"], cwd="app", timeout=4)
        assert (again.status, again.stderr) == ("timeout", b"asked to stop\n")

        assert (server.info().running, session.run("answer").value) == (True, "42")
        with session.forward(8000) as port:
            assert fetch(port, "index.html?from=outside") == b"edited"
        assert b'"GET / HTTP/1.1" 200' in read_until(server, b"from=outside")[0]
        assert session.download_folder("app", tmp_path / "out") == []
    assert (tmp_path / "out/report.txt").read_text() == "saw the edit"
    assert (tmp_path / "out/site/index.html").read_text() == "edited"


def test_a_session_has_variables_and_labels_and_is_found_by_its_name(client, connect, daemon):
    with client.session(name="job-1", env={"A": "1", "B": "2"}, labels={"team": "x"}, idle=90) as session:
        other = connect(f"unix:{daemon.socket}")
        assert {other.attach("job-1").id, other.attach(session.id).id, other.session(name="job-1").id} == {session.id}
        info = session.info()
        assert (info.name, info.labels, info.idle_limit_s) == ("job-1", {"team": "x"}, 90)
        assert "job-1" in [each.name for each in other.sessions()]
        assert session.run("echo $A$B $PWD", "sh", cwd="/tmp", env={"B": "3"}).output == "13 /tmp\n"
        assert session.exec("echo $A$B", env={"A": "4"}).stdout == b"42\n"
        with refused(sandpool.BadRequest, "name_taken"):
            other.session(name="job-1", env={"A": "other"})
    with refused(sandpool.SessionEnded, "session_not_found"):
        client.attach("never-opened")
    with refused(sandpool.SessionEnded, "session_ended"):
        session.files()
    assert client.run("echo $A $PWD", "sh", cwd="/tmp", env={"A": "5"}).output == "5 /tmp\n"


def test_exec_gives_exact_bytes_and_the_exit(session):
    done = session.exec(r"printf '\377\0é'; echo oops >&2; exit 3")
    assert done == sandpool.Completed("failed", 3, None, b"\xff\0\xc3\xa9", b"oops\n")
    assert session.exec(["printf", "%s", "$HOME *"]).stdout == b"$HOME *"
    assert session.exec(["cat"], stdin=NOISE).stdout == NOISE
    assert session.exec(["head", "-c", "1"], stdin=NOISE).stdout == NOISE[:1]
    assert session.exec(["cat"]).ok


def test_output_is_rejoined_at_a_position(session):
    process = session.start(["cat"], stdin=True)
    process.write(b"one\xc3")
    seen, position = read_until(process, b"\xc3")
    assert (seen, position, process.wait(0).running) == (b"one\xc3", 4, True)
    process.write(b"\xa9two", close=True)
    *chunks, end = session.process(process.number).output(position)
    assert (b"".join(chunk.data for chunk in chunks), chunks[0].position, end.ok) == (b"\xa9two", 4, True)
    with refused(sandpool.BadRequest, "stdin_closed"):
        process.write("more")


def test_processes_are_listed_signalled_and_terminated(session):
    first, second, third = (session.start(["sleep", "600"]) for _ in range(3))
    assert [(each.command, each.running) for each in session.processes()] == [("sleep 600", True)] * 3
    first.signal("SIGINT")
    second.signal(signal.SIGKILL)
    assert (first.wait().signal, second.wait().exit_code, third.terminate().status) == (2, 137, "cancelled")


def test_a_terminal_has_a_size(session):
    shell = session.start(["sh"], terminal=(24, 80))
    shell.write("stty size\n")
    _, position = read_until(shell, b"24 80")
    shell.resize(50, 132)
    shell.write("stty size; exit 7\n")
    read_until(shell, b"50 132", position)
    assert shell.wait().exit_code == 7


def test_files_and_folders(session):
    session.make_folder("a/b")
    session.upload("a/b/é ?.bin", NOISE, executable=True)
    session.move("a/b/é ?.bin", "/tmp/moved")
    assert session.download("/tmp/moved") == NOISE
    assert session.download("/tmp/moved", offset=5, length=7) == NOISE[5:12]
    assert session.download("/tmp/moved", length=0) == b""
    assert session.exec("ln -s /tmp/moved a/link; touch -d @86400 /tmp/moved").ok
    day_two = datetime(1970, 1, 2, tzinfo=timezone.utc)
    assert session.stat("/tmp/moved") == sandpool.Entry("/tmp/moved", "file", len(NOISE), 0o755, day_two, None)
    listing = session.list_folder("a")
    assert {each.path: (each.type, each.target) for each in listing.entries} == {
        "b": ("folder", None),
        "link": ("link", "/tmp/moved"),
    }
    assert not listing.truncated
    assert {"a", "a/b"} <= {each.path for each in session.list_folder(depth=2).entries}
    assert "tmp" in {each.path for each in session.list_folder("/").entries}
    with refused(sandpool.BadRequest, "folder_not_empty"):
        session.delete("a")
    session.delete("a", recursive=True)
    with refused(sandpool.NotFound, "file_not_found"):
        session.stat("a")


def test_an_upload_comes_from_a_file_or_a_pipe_and_one_too_large_says_so(session):
    session.upload("file", io.BytesIO(NOISE))
    with subprocess.Popen(["echo", "piped"], stdout=subprocess.PIPE) as writer:
        session.upload("pipe", writer.stdout)
    assert (session.download("file"), session.download("pipe")) == (NOISE, b"piped\n")
    with refused(sandpool.BadRequest, "no_space"):
        session.upload("big", bytes(129 << 20))


def test_a_folder_goes_in_and_out_without_links_that_lead_outside(session, tmp_path):
    (tmp_path / "in/empty").mkdir(parents=True)
    (tmp_path / "in/tool").write_bytes(NOISE)
    (tmp_path / "in/tool").chmod(0o755)
    (tmp_path / "in/near").symlink_to("tool")
    os.link(tmp_path / "in/tool", tmp_path / "in/twin")
    session.upload_folder("/tmp/copy", tmp_path / "in")
    assert session.exec(["ln", "-s", "../in", "far"], cwd="/tmp/copy").ok
    assert session.download_folder("/tmp/copy", tmp_path / "out") == ["far"]
    assert sorted(os.listdir(tmp_path / "out")) == ["empty", "near", "tool", "twin"]
    assert (tmp_path / "out/twin").read_bytes() == NOISE
    assert (os.readlink(tmp_path / "out/near"), os.access(tmp_path / "out/tool", os.X_OK)) == ("tool", True)
    with refused(sandpool.NotFound, "file_not_found"):
        session.download_folder("missing", tmp_path / "never")
    assert not (tmp_path / "never").exists()


def test_a_watch_reports_changes_until_its_session_ends(session):
    session.make_folder("w/deep")
    with session.watch("w", recursive=True) as changes:
        session.make_folder("w/deep/new")
        assert next(changes) == sandpool.Change("create", "deep/new")
        session.close()
        with refused(sandpool.SessionEnded, "session_ended"):
            list(changes)


def echo(port, data=NOISE):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection, ThreadPoolExecutor() as threads:
        heard = threads.submit(lambda: b"".join(iter(lambda: connection.recv(1 << 16), b"")))
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return heard.result()


def test_a_forwarded_port_carries_many_connections_and_their_half_closes(session):
    with session.forward(7000) as port, ThreadPoolExecutor() as threads:
        with pytest.raises(ConnectionResetError), socket.create_connection(("127.0.0.1", port), PATIENCE) as early:
            early.recv(1)
        read_until(session.start(["python", "-c", ECHO_SERVER]), b"up")
        assert all(heard == NOISE + b"bye" for heard in threads.map(echo, [port] * 4))
        left_open = socket.create_connection(("127.0.0.1", port), PATIENCE)
        left_open.sendall(b"!")
        assert left_open.recv(1) == b"!"
    with left_open:
        assert left_open.recv(1) == b""
    assert not listens(("127.0.0.1", port))


def test_it_all_works_over_tls_with_a_token(connect, docker):
    with tempfile.TemporaryDirectory() as folder:
        daemon, port, token = Daemon(docker.socket, folder), free_port(), "t" * 64
        make_certificate(daemon.folder / "tls")
        tls = {"certificate": f"{folder}/tls/cert.pem", "key": f"{folder}/tls/key.pem"}
        tenants = {"team": {"tokens": [f"sha256:{hashlib.sha256(token.encode()).hexdigest()}"]}}
        server = {"listen": f"127.0.0.1:{port}", "tls": tls}
        daemon.configure(server, sections={"tenants": tenants}, image=EXECUTOR, python={"preload": []})
        with daemon.running(address=("127.0.0.1", port)):
            url = f"https://127.0.0.1:{port}"
            with pytest.raises(sandpool.DaemonUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
                connect(url, token=token).sessions()
            with refused(sandpool.Denied, "unauthorized"):
                connect(url, token="wrong", ca_file=tls["certificate"]).sessions()
            with connect(url, token=token, ca_file=tls["certificate"]).session() as session:
                assert session.exec(["cat"], stdin=NOISE).stdout == NOISE
                read_until(session.start(["python", "-c", ECHO_SERVER]), b"up")
                with session.forward(7000) as local:
                    # Several TLS records and no more, since libmicrohttpd 0.9.75 relays them four bytes at a time.
                    few = NOISE[: 100 << 10]
                    assert echo(local, few) == few + b"bye"
                with refused(sandpool.BadRequest, "no_space"):
                    session.upload("big", bytes(129 << 20))


def test_bad_input_is_named(session, tmp_path):
    with refused(sandpool.BadRequest, "command_not_found"):
        session.exec(["no-such-program"])
    with refused(sandpool.BadRequest, "bad_cwd"):
        session.start("true", cwd="missing")
    with refused(sandpool.NotFound, "process_not_found"):
        session.process(99).wait()
    with refused(sandpool.NotFound, "file_not_found"), session.watch("missing"):
        pass
    with pytest.raises(sandpool.BadRequest, match="shell line"):
        session.start(b"true")
    with pytest.raises(sandpool.BadRequest, match="rows, columns"):
        session.start("sh", terminal=True)
    with pytest.raises(sandpool.BadRequest, match="must be a string"):
        session.exec("true", env={"A": 1})
    with pytest.raises(sandpool.BadRequest, match="not a folder"):
        session.upload_folder("", tmp_path / "missing")
    with pytest.raises(sandpool.BadRequest, match="1 to 65535"), session.forward(0):
        pass
    with session.forward(80) as taken, pytest.raises(sandpool.BadRequest, match="cannot listen"):
        session.forward(80, local_port=taken).__enter__()


def test_a_daemon_from_before_codes_gets_no_new_field_and_raises_the_same_classes(connect):
    bodies = []

    class Older(http.server.BaseHTTPRequestHandler):
        def answer(self, status, kind, document):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer(201, "application/json", {"id": "a"})

        def do_GET(self):
            detail = "there is no session 'a'" if self.path.endswith("/gone") else "the workspace has no file x"
            self.answer(404, "application/problem+json", {"status": 404, "detail": detail})

    with http.server.HTTPServer(("127.0.0.1", 0), Older) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            session = connect(f"http://127.0.0.1:{server.server_port}").session()
            with refused(sandpool.NotFound, None):
                session.download("x")
            with refused(sandpool.SessionEnded, None):
                session.download("gone")
        finally:
            server.shutdown()
    assert bodies == [{"stateful": False}]


def test_the_asyncio_client_starts_no_thread_and_outlives_a_loop(daemon, monkeypatch):
    client, started, start = sandpool.AsyncClient(f"unix:{daemon.socket}"), [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))

    async def use():
        async with client.session() as session:
            events = [event async for event in session.stream("echo a; echo b >&2", "sh")]
            assert (len(events), events[-1].ok) == (3, True)
            done = await asyncio.gather(*(session.exec(["cat"], stdin=str(n)) for n in range(10)))
            assert [each.stdout for each in done] == [b"%d" % n for n in range(10)]
            assert b"up" in (await anext((await session.start(["python", "-c", ECHO_SERVER])).output())).data
            async with session.forward(7000) as port:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.write_eof()
                assert await reader.read() == b"bye"
                writer.close()

    asyncio.run(use())
    asyncio.run(use())
    asyncio.run(client.close())
    assert started == []


def test_cancelling_exec_ends_its_process(daemon):
    async def use():
        async with sandpool.AsyncClient(f"unix:{daemon.socket}") as client, client.session() as session:
            async with session.watch() as changes:
                task = asyncio.create_task(session.exec("cat; touch fed; exec sleep 600", stdin=""))
                await anext(changes)
            task.cancel()
            await asyncio.wait([task])
            return task.cancelled(), [each.status for each in await session.processes()]

    assert asyncio.run(use()) == (True, ["cancelled"])


def test_contexts_keep_their_own_state_and_tell_what_a_cell_showed(session):
    own = session.create_context(cwd="/tmp")
    assert (own.language, own.cwd, own in session.contexts()) == ("python", "/tmp", True)

    def cell(code, context=own.id):
        return session.run(code, language="python", context=context).blocks[0]

    shown = cell("n = 6; display({'text/html': '<b>'}, raw=True); n * 7")
    assert (shown.displays, shown.exception) == ([{"text/html": "<b>"}, {"text/plain": "42"}], None)
    failure = cell("n", "python").exception
    assert (failure.name, failure.message) == ("NameError", "name 'n' is not defined")
    assert cell("n").value == "6"
    session.restart_context(own.id)
    assert cell("n").exception.name == "NameError"
    session.remove_context(own.id)
    assert own not in session.contexts()


def test_the_command_line_runs_cells_in_a_context(daemon):
    url = f"unix:{daemon.socket}"
    with sandpool.Client(url) as client, client.session() as session:

        def cell(code, *flags):
            where = ["--session", session.id, "--context", "javascript", "--lang", "javascript"]
            return daemon.command("run", *where, *flags, stdin=code, SANDPOOL_URL=url)

        assert cell(b"let n = 6").returncode == 0
        assert cell(b"n * 7").stdout == b"42\n"
        failed = json.loads(cell(b"throw new RangeError(n)", "--json").stdout)["blocks"][0]["exception"]
        assert (failed["name"], failed["message"]) == ("RangeError", "6")
