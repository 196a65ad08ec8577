"""A session's files while code runs, its names and surroundings, and its queue."""

import io
import json
import os
import select
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemon import serving
from harness import BUSYBOX, ENGINES, PATIENCE, paths, records, succeeded, wait_for
from streams import Workspace, refusal
from test_reloads import reload


@pytest.fixture(scope="module", params=ENGINES)
def daemon(request):
    with serving(request.getfixturevalue(request.param).socket, pool={"min": 1}, python={"preload": []}) as running:
        yield running


@pytest.fixture
def own(daemon):
    with Workspace(daemon) as workspace:
        yield workspace


def begin_run(own, code="touch begun; sleep 600"):
    body = {"blocks": [{"language": "sh", "code": code}], "timeout": 600}
    run = own.events("/run", body)
    wait_for(lambda: own.file("GET", "stat", "begun").status == 200, "the run")
    return run


def entries(own, path, query=""):
    return {each["path"]: each["type"] for each in own.file("GET", "folders", path, query=query).json()["entries"]}


def test_every_operation_works_while_a_run_floods_a_stalled_reader(own):
    begin_run(own, "ln -s /tmp/d/log link; mkfifo pipe; touch begun; yes")
    assert own.file("PUT", "files", "/tmp/d/log", b"0123456789").status == 204
    assert own.file("GET", "files", "/workspace/link", query="?offset=3&length=4").body == b"3456"
    assert own.file("GET", "files", "/tmp/d/log", query="?offset=30").body == b""
    assert own.file("GET", "stat", "link").json()["target"] == "/tmp/d/log"
    assert own.file("PUT", "folders", "a/b").status == own.file("PUT", "folders", "a/b").status == 204
    assert own.call("POST", "/move", {"from": "/tmp/d", "to": "a/moved"}).status == 204
    assert entries(own, "") == {"a": "folder", "begun": "file", "link": "link", "pipe": "other"}
    assert entries(own, "a", "?depth=2") == {"b": "folder", "moved": "folder", "moved/log": "file"}
    assert refusal(own.file("DELETE", "files", "a")) == (400, "folder_not_empty")
    assert own.file("DELETE", "files", "a", query="?recursive=true").status == 204
    answer = own.file("GET", "files", "/etc/passwd")
    assert (answer.headers["Content-Disposition"], answer.headers["Content-Security-Policy"]) == (
        "attachment",
        "sandbox",
    )
    for method, kind, path, expected in [
        ("GET", "files", "/tmp/d/log", (404, "file_not_found")),
        ("GET", "files", "link", (404, "not_a_file")),
        ("GET", "files", "/workspace/pipe", (400, "not_a_file")),
        ("GET", "files", "/dev/zero", (400, "not_a_file")),
        ("GET", "files", "/tmp", (400, "is_a_folder")),
        ("GET", "files", "/etc/shadow", (400, "permission_denied")),
        ("GET", "files", "/proc/self/maps", (400, "permission_denied")),
        ("GET", "files", "/dev/stdin", (400, "permission_denied")),
        ("GET", "folders", "/tmp/../proc", (400, "permission_denied")),
        ("GET", "folders", "begun", (400, "not_a_folder")),
        ("GET", "stat", "../etc", (400, "invalid")),
        ("PUT", "files", "/etc/new", (400, "permission_denied")),
        ("PUT", "folders", "begun", (400, "already_exists")),
        ("DELETE", "files", "/tmp", (400, "permission_denied")),
    ]:
        assert refusal(own.file(method, kind, path)) == expected, path


SWAPPER = """
import os, itertools
os.mkdir('real'); open('real/maps', 'w').write('own'); open('plain', 'w').write('own'); print('ready', flush=True)
targets = [('/proc/self', '/proc/self/maps'), ('real', 'plain'), ('/dev/fd', '/proc/1/fd/0')]
for folder, file in itertools.cycle(targets):
    os.symlink(folder, 'new'); os.rename('new', 'folder')
    os.symlink(file, 'new') if file != 'plain' else os.link(file, 'new'); os.rename('new', 'file')
    os.rename('real', 'away'); os.symlink('/proc/self', 'real'); os.unlink('real'); os.rename('away', 'real')
"""


def test_a_path_that_is_swapped_for_a_link_never_gives_what_a_block_could_not_read(own):
    own.events("/processes", {"argv": ["python3", "-c", SWAPPER]}).until(b"ready")
    seen = set()
    for path in ["/workspace/folder/maps", "/workspace/real/maps", "/workspace/file", "real/maps", "file"] * 300:
        answer = own.file("GET", "files", path)
        seen.add(answer.body if answer.status == 200 else answer.json()["code"])
    assert (
        {b"own", "permission_denied"}
        <= seen
        <= {b"own", "permission_denied", "file_not_found", "not_a_file", "not_a_folder"}
    )
    assert own.call("GET", "/processes/1").json()["status"] == "running"


def tar_of(*members, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        for name, kind, content in members:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.mtime = kind, 0o750, 86400
            entry.size, entry.linkname = (len(content), "") if isinstance(content, bytes) else (0, content)
            tar.addfile(entry, io.BytesIO(content) if entry.size else None)
    return packed.getvalue()


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_folder_goes_in_and_out_as_one_archive(own, mode):
    files = {f"d/{n}": str(n).encode() for n in range(300)} | {"é " + "x" * 200: os.urandom(3 << 20), "empty": b""}
    links = [("link", tarfile.SYMTYPE, "d/1"), ("hard", tarfile.LNKTYPE, "./d/2"), ("bare/", tarfile.DIRTYPE, "")]
    archive = tar_of(*[(f"./{name}", tarfile.REGTYPE, data) for name, data in files.items()], *links, mode=mode)
    assert own.file("PUT", "archive", "in/here", archive).status == 204
    assert paths(own.run("test -x in/here/empty")) == ["in/here/hard"]
    with tarfile.open(fileobj=io.BytesIO(own.file("GET", "archive", "/workspace/in/here").body)) as tar:
        assert {each.name: tar.extractfile(each).read() for each in tar if each.isfile()} == files | {"hard": b"2"}
        assert (tar.getmember("link").linkname, tar.getmember("bare").isdir()) == ("d/1", True)
        assert (tar.getmember("empty").mode, tar.getmember("empty").mtime) == (0o750, 86400)


def test_a_bad_archive_is_refused(own):
    escape = [("out", tarfile.SYMTYPE, "/tmp"), ("out/file", tarfile.REGTYPE, b"x")]
    for archive, expected in [
        (b"not a tar" * 100, (400, "invalid")),
        (tar_of(("a", tarfile.REGTYPE, bytes(9000)))[:5000], (400, "invalid")),
        (tar_of(("../a", tarfile.REGTYPE, b"")), (400, "invalid")),
        (tar_of(("pipe", tarfile.FIFOTYPE, "")), (400, "invalid")),
        (tar_of(*escape), (400, "not_a_folder")),
        (tar_of(("big", tarfile.REGTYPE, bytes(140 << 20)), mode="w:gz"), (413, "no_space")),
    ]:
        assert refusal(own.call("PUT", "/archive", archive)) == expected
    assert entries(own, "") == {"out": "link"}
    own.run("truncate -s 1T holes")
    assert refusal(own.call("GET", "/archive")) == (413, "no_space")


def test_watches(own):
    deep, flat = own.events("/watch?recursive=true"), own.events("/watch/")

    def changes(watch):
        return [
            f"{data['type']} {data['path']}"
            for _, data in iter(watch.__next__, ("change", {"type": "create", "path": "end"}))
        ]

    own.run("mkdir d")
    own.file("PUT", "files", "d/a", b"x")
    own.run("mv d/a d/b; chmod 700 d/b; rm d/b; mkdir end")
    seen = [each for each in changes(deep) if each != "chmod d/a"]
    assert seen == ["create d", "create d/a", "write d/a", "rename d/a", "create d/b", "chmod d/b", "remove d/b"]
    assert changes(flat) == ["create d"]
    inner = own.events("/watch/d")
    own.run("rmdir d")
    assert list(inner) == []


def test_the_command_line(own):
    def session(*args, **options):
        done = own.daemon.command("session", *args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    session("unpack", own.id, "in/", stdin=tar_of(("a", tarfile.REGTYPE, b"abcd")))
    session("mkdir", own.id, "/tmp/x")
    session("move", own.id, "in/a", "/tmp/x/b")
    assert session("download", own.id, "/tmp/x/b", "--offset", 1, "--length", 2) == b"bc"
    assert json.loads(session("stat", "--json", own.id, "/tmp/x/b"))["size"] == 4
    with tarfile.open(fileobj=io.BytesIO(session("pack", own.id, "/tmp/x"))) as packed:
        assert packed.getnames() == ["b"]
    session("delete", "-r", own.id, "/tmp/x")
    assert session("ls", own.id, ".").split()[-2] == b"in"
    first = session("open", "--name", "named", "--env", "A=1", "--label", "k=v", "--idle", "5m")
    assert (session("open", "--name", "named"), session("exec", "named", "printenv", "A")) == (first, b"1\n")
    ran = own.daemon.command(
        "run", "--session", "named", "--lang", "sh", "--cwd", "/tmp", "--env", "B=2", stdin=b"echo $A$B $PWD"
    )
    assert ran.stdout == b"12 /tmp\n"
    session("close", "named")


def test_a_run_with_cwd_and_env_is_a_plain_interpreters(own):
    own.file("PUT", "files", "project/helper.py", b"X = 1")
    code = "import helper, os, sys; print(os.getcwd(), sys.flags.optimize, hash('a'), helper.X)"
    env = {"PYTHONOPTIMIZE": "2", "PYTHONHASHSEED": "1"}
    plain = own.events("/processes", {"argv": ["python3", "-c", code], "cwd": "project", "env": env}).rest()[0]
    assert succeeded(own.run(code, "python", cwd="project", env=env)) == plain.decode()
    assert plain.startswith(b"/workspace/project 2 ")
    own.run("true", "bash")
    assert succeeded(own.run("echo $PWD $A", "bash", cwd="/usr", env={"A": "1"})) == "/usr 1\n"
    result = own.run("true", cwd="absent")
    assert (result["status"], "cwd 'absent' does not exist" in result["error"]) == ("error", True)


def test_a_cells_cwd_and_env_last_for_that_cell(daemon):
    code = "import os, sys; os.getcwd(), os.environ.get('A'), os.environ.get('B'), sys.flags.optimize"
    with Workspace(daemon, stateful=True, env={"A": "session", "PYTHONOPTIMIZE": "1"}) as own:
        values = [
            own.run(code, "python", **each)["blocks"][0]["value"]
            for each in ({"cwd": "/tmp", "env": {"A": "a", "B": "b"}}, {})
        ]
        assert values == ["('/tmp', 'a', 'b', 1)", "('/workspace', 'session', None, 1)"]
        assert b"session's env" in own.client.try_run("1", session=own.id, env={"PYTHONPATH": "x"}).body


def test_names_labels_and_idle_time(daemon):
    client = daemon.client()
    session = client.open(name="job-1", labels={"team": "é"}, idle=4)
    again = client.call("POST", "/v1/sessions", {"name": "job-1"})
    assert (again.status, again.json()) == (200, {"id": session})
    assert refusal(client.call("POST", "/v1/sessions", {"name": "job-1", "stateful": True})) == (400, "name_taken")
    assert refusal(client.call("POST", "/v1/sessions", {"name": session})) == (400, "invalid")
    assert refusal(client.call("POST", "/v1/sessions", {"idle": 901})) == (413, "limit")
    described = client.call("GET", "/v1/sessions/job-1").json()
    assert (described["id"], described["labels"], described["idle_limit_s"]) == (session, {"team": "é"}, 4)
    ended = wait_for(lambda: records(daemon.audit_log, event="session", session=session, action="end"), "the expiry")
    assert "idle" in ended[0]["reason"]
    assert refusal(client.call("GET", "/v1/sessions/job-1")) == (404, "session_not_found")


def test_requests_whose_client_has_gone_leave_the_queue(own):
    run = begin_run(own)
    leaving = [own.connection() for _ in range(33)]
    for each in leaving:
        each.request(
            "POST", f"{own.route}/run", json.dumps({"blocks": [{"language": "sh", "code": "touch abandoned"}]})
        )
    assert select.select([each.sock for each in leaving], [], [], PATIENCE)[0], "one is too many for the queue"
    for each in leaving:
        each.close()
    wait_for(lambda: len(records(own.daemon.audit_log, event="run", session=own.id)) == 33, "the requests to leave")
    with ThreadPoolExecutor() as threads:
        next_run = threads.submit(own.connection().run, "ls", "sh", own.id)
        own.call("POST", "/cancel")
        assert (run.rest()[2]["status"], succeeded(next_run.result())) == ("cancelled", "begun\n")


def test_a_restart_goes_before_a_full_queue(own):
    run = begin_run(own)
    with ThreadPoolExecutor(33) as threads:
        queued = [threads.submit(own.connection().try_run, "true", "sh", own.id) for _ in range(33)]
        wait_for(lambda: any(each.done() for each in queued), "the queue to fill")
        assert own.call("POST", "/restart").status == 204
        assert sorted(each.result().status for each in queued) == [200] * 32 + [429]
    assert run.rest()[2]["status"] == "cancelled"


@pytest.mark.parametrize(("method", "route"), [("POST", "/cancel"), ("POST", "/restart"), ("DELETE", "")])
def test_a_slow_download_holds_nothing_up_and_is_ended(own, method, route):
    own.run("head -c 32M /dev/zero >large")
    slow = own.connection()
    slow.request("GET", f"{own.route}/files/large")
    download = slow.getresponse()
    assert succeeded(own.run("echo beside")) == "beside\n"
    assert own.call(method, route).status == 204
    assert (own.client.sandboxes("session") == []) == (method == "DELETE")
    assert sum(map(len, iter(lambda: download.read(1 << 20), b""))) < 32 << 20


def test_simultaneous_first_requests_share_one_session_and_it_is_recorded(serve):
    daemon = serve(pool={"min": 0}, others={"azure": {"image": BUSYBOX, "pool": {"min": 0, "max": 6}}})
    together = threading.Barrier(8)

    def first_request(_):
        together.wait()
        return daemon.client().call("GET", "/azure/files?identifier=one").status

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(first_request, range(8))) == [200] * 8
    assert len(daemon.client().sandboxes()) == 1
    tool = {"name": "make_folder", "arguments": {"session": "new", "path": "a"}}
    daemon.client().call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool})
    assert [each["route"] for each in records(daemon.audit_log, action="open")] == ["/azure/files", "mcp"]


def test_a_run_that_waits_through_a_reload_has_only_the_new_config(serve):
    daemon = serve(pool={"min": 0, "max": 1})
    first = daemon.client()
    first.request("POST", "/v1/run", json.dumps({"blocks": [{"language": "sh", "code": "sleep 600"}], "timeout": 600}))
    wait_for(lambda: daemon.client().sandboxes("busy"), "the first run")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(daemon.client().run, "ls", "sh")
        wait_for(lambda: daemon.client().status()["queue"]["waiting"], "the second")
        daemon.configure(image=BUSYBOX, pool={"min": 0, "max": 1}, policy={"allowed_commands": ["echo"]})
        reload(daemon)
        first.close()
        assert waiting.result()["status"] == "rejected"


def test_processes_through_mcp(own):
    def tool(name, **arguments):
        message = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments | {"session": own.id}},
        }
        return own.client.call("POST", "/mcp", message).json()["result"]["content"][-1]["text"]

    assert (
        tool("start_process", command="tee /tmp/log", stdin=True, wait=0)
        == "[process: 1]\n[still running; read on from position 0]\n"
    )
    assert tool("write_process", process=1, text="one two\n", close=True) == "Sent.\n"
    assert tool("read_process", process=1, position=4, wait=60) == "two\n[ok, exit code 0]\n"
    tool("start_process", command="sleep 600", wait=0)
    assert tool("stop_process", process=2) == "2: sleep 600 [cancelled, exit code 143]\n"
    assert len(tool("list_processes").splitlines()) == 2
    assert tool("move_file", **{"from": "/tmp/log", "to": "d/log"}) == "Done.\n"
    assert (tool("read_file", path="d/log", length=3), tool("list_files", path=".")) == ("one", "d/\n")
    assert tool("run_code", language="sh", code="echo $A *", cwd="d", env={"A": "1"}).startswith("1 log\n")
    assert tool("delete_file", path="d", recursive=True) == "Done.\n"


def test_a_listing_is_bounded_by_its_size_as_json(own):
    own.run("import os\nfor n in range(3000): os.symlink('\\1' * 4000, str(n))", "python")
    listing = own.file("GET", "folders", "")
    assert (len(listing.body) < 17 << 20, listing.json()["truncated"]) == (True, True)


@pytest.mark.parametrize("folder", ["relative", "/workspace/absolute"])
def test_an_archives_own_link_leads_no_entry_out_of_its_folder(own, folder):
    packed, link = io.BytesIO(), tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, "/tmp"
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("link/escaped"))
    assert own.file("PUT", "archive", folder, packed.getvalue()).status == 400
    assert own.file("GET", "stat", "/tmp/escaped").status == 404


@pytest.mark.parametrize("query", ["", "?recursive=true"])
def test_a_watch_ends_with_its_folder(own, query):
    own.file("PUT", "folders", "watched")
    watch = own.events(f"/watch/watched{query}")
    own.file("DELETE", "files", "watched")
    assert list(watch) == []


def test_an_upload_that_fails_is_recorded_as_such(own):
    for path in ("/etc/a", "a/../b"):
        assert own.file("PUT", "files", path, b"a").status == 400
    failed = records(own.daemon.audit_log, session=own.id, action="upload")
    assert [(each["path"], bool(each["error"])) for each in failed] == [("/etc/a", True), ("a/../b", True)]
