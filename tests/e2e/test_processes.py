"""A session's processes and ports, beside its runs."""

import hashlib
import json
import os
import pty
import signal
import socket
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemon import serving
from harness import ENGINES, PATIENCE, background, records, succeeded, wait_for
from packages import web_server
from streams import CLOSE, DATA, END, Workspace, bytes_of, refusal
from test_egress import HOST, Echo

OK = {"status": "ok", "exit_code": 0, "signal": None}
ECHO_SERVER = """python3 -c '
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    print("ready", flush=True)
    while client := server.accept()[0]:
        while data := client.recv(1 << 16):
            client.sendall(data)
        client.sendall(b"bye")
        client.close()'"""


@pytest.fixture(scope="module")
def site():
    with web_server(Echo, HOST) as port:
        yield f"{HOST}:{port}"


@pytest.fixture(scope="module", params=ENGINES)
def daemon(request, site):
    lean = {"pool": {"min": 0}, "python": {"preload": []}}
    others = {
        "listed": lean | {"policy": {"allowed_commands": ["echo"], "processes": "allow", "allowed_env": ["TZ"]}},
        "brief": lean | {"session": {"max_process_time": "2s", "max_runs": 2}},
        "online": lean | {"egress": [site]},
    }
    with serving(request.getfixturevalue(request.param).socket, others=others, **lean) as running:
        yield running


@pytest.fixture
def own(daemon):
    with Workspace(daemon, stateful=True, env={"OF": "session", "BOTH": "session"}) as workspace:
        yield workspace


def sleepers(own):
    return sorted(succeeded(own.run("ps -eo args= | grep '^sleep' | cut -c7-")).split())


def test_streams_exit_and_surroundings(own):
    own.run("mkdir 'a b'")
    result = own.exec(r"echo $OF $BOTH $PWD; printf '\377' >&2; cat; exit 3", cwd="a b", env={"BOTH": "own"})
    assert result == (b"session own /workspace/a b\n", b"\xff", {"status": "failed", "exit_code": 3, "signal": None})
    assert own.events("/processes", {"argv": ["printf", "%s|", "$OF", "it's"]}).rest() == (b"$OF|it's|", b"", OK)
    listed = own.call("GET", "/processes").json()["processes"]
    assert [(each["number"], each["status"]) for each in listed] == [(1, "failed"), (2, "ok")]
    started, ended = (records(own.daemon.audit_log, event=e, session=own.id) for e in ("process", "process_end"))
    assert (started[0]["env"], started[1]["command"]) == (["BOTH"], "printf '%s|' '$OF' 'it'\\''s'")
    assert [(each["id"], each["exit_code"]) for each in ended] == [(started[0]["id"], 3), (started[1]["id"], 0)]


def test_a_process_has_a_blocks_walls(own):
    probe = "grep -E '^(Uid|Cap|NoNew|Seccomp:|Sig[BI])' /proc/self/status; cat /proc/self/limits; ls /proc/self/fd"
    assert own.exec(probe)[0].decode() == succeeded(own.run(probe, "bash"))
    assert own.exec("cat /proc/$PPID/environ || ls /proc/$PPID/fd")[2]["status"] == "failed"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"argv": ["absent"]}, (400, "command_not_found")),
        ({"argv": ["/etc/passwd"]}, (400, "command_not_runnable")),
        ({"command": "true", "cwd": "absent"}, (400, "bad_cwd")),
        ({"command": "true", "cwd": "/proc/self/fd"}, (400, "bad_cwd")),
        ({"command": "true", "env": {"A=B": ""}}, (400, "invalid")),
        ({"command": "true", "argv": ["true"]}, (400, "invalid")),
        ({"command": "true", "terminal": {"rows": 0, "columns": 1}}, (400, "invalid")),
        ({"command": "true", "timeout": 3601}, (413, "limit")),
        ({"argv": ["rm", "-rf", "/"]}, (403, "rejected")),
        ({"argv": ["python3", "-c", "import shutil; shutil.rmtree('/')"]}, (403, "rejected")),
    ],
)
def test_what_cannot_start_says_why(own, body, expected):
    assert refusal(own.call("POST", "/processes", body)) == expected
    assert own.call("GET", "/processes").json() == {"processes": []}


def test_output_is_whole_for_a_slow_reader_and_its_end_is_kept_for_a_late_one(own):
    expected = "".join(f"{n}\n" for n in range(1, 500001)).encode()
    stalled = own.events("/processes", {"command": "seq 500000"})
    assert own.exec("echo beside")[0] == b"beside\n"
    assert own.call("GET", "/processes/1").json()["status"] == "running"
    assert stalled.rest() == (expected, b"", OK)
    unread = own.start("seq 500000")
    assert own.call("POST", f"{unread}/wait").json()["status"] == "ok"
    late = own.events(f"{unread}/output")
    first = next(late)[1]
    assert (first["position"], bytes_of(first) + late.rest()[0]) == (len(expected) - 131072, expected[-131072:])
    assert own.events(f"{unread}/output?position={len(expected) - 7}").rest() == (b"500000\n", b"", OK)


def test_a_position_gives_the_same_output_before_and_after_it_is_reached(own):
    data, process = os.urandom(300000), own.start("cat", stdin=True)
    positions = [200000, len(data) - 1, len(data), len(data) + 1, 10**18 - 1]  # none before the 128 KiB that are kept
    expected = [(data[position:], b"", OK) for position in positions]
    early = [own.events(f"{process}/output?position={position}") for position in positions]
    assert own.call("POST", f"{process}/input?close=true", data).status == 204
    assert [stream.rest() for stream in early] == expected
    assert [own.events(f"{process}/output?position={position}").rest() for position in positions] == expected


def test_input(own):
    data, process = os.urandom(3 << 20), own.start("sha256sum", stdin=True)
    assert own.call("POST", f"{process}/input", data).status == 204
    assert own.call("POST", f"{process}/wait", {"timeout": 0.05}).json()["status"] == "running"
    assert own.call("POST", f"{process}/input?close=true", b"").status == 204
    assert own.events(f"{process}/output").rest()[0][:64].decode() == hashlib.sha256(data).hexdigest()
    assert refusal(own.call("POST", f"{process}/input", b"late")) == (400, "stdin_closed")
    assert refusal(own.call("POST", "/processes/9/input", b"")) == (404, "process_not_found")


def test_a_terminal(own):
    shell = own.duplex("/processes", {"argv": ["bash", "--norc"], "terminal": {"rows": 11, "columns": 77}})
    shell.send(DATA, b"stty size; sleep 600\n")
    shell.until(b"11 77")
    wait_for(lambda: sleepers(own) == ["600"], "the job")
    assert own.run("sleep 601", timeout=0.2)["status"] == "timeout"
    assert own.call("POST", "/processes/1/resize", {"rows": 12, "columns": 78}).status == 204
    shell.send(DATA, b"\x03")
    wait_for(lambda: sleepers(own) == [], "Ctrl-C")
    shell.send(DATA, b"stty size; exit 7\n")
    shown, ending = shell.rest()
    assert (b"12 78" in shown, b"Stopped" in shown, ending["exit_code"]) == (True, False, 7)


def test_a_timeout_asks_first_and_ends_its_own_descendants_only(own):
    own.start("sleep 601")
    own.run("sleep 602 &")
    polite = (
        "trap 'echo asked; exit 0' TERM; (setsid sleep 603 &); (trap '' TERM; setsid sleep 604 &); sleep 605 & wait"
    )
    assert own.exec(polite, timeout=3) == (b"asked\n", b"", {"status": "timeout", "exit_code": 124, "signal": None})
    wait_for(lambda: sleepers(own) == ["601", "602"], "the rest to be killed")


def test_a_runs_timeout_spares_processes_and_variables_and_a_restart_does_not(own):
    own.run("x = 42", "python")
    assert own.exec("(setsid sleep 601 &); echo left")[0] == b"left\n"
    server = own.start("sleep 602")
    result = own.run("(setsid sleep 603 &); sleep 604", timeout=0.3)
    assert (result["status"], result["state_lost"], sleepers(own)) == ("timeout", False, ["601", "602"])
    assert own.run("x", "python")["blocks"][0]["value"] == "42"
    assert own.call("DELETE", "/processes/1").json()["status"] == "ok"
    assert sleepers(own) == ["602"]
    assert own.call("POST", "/restart").status == 204
    assert (sleepers(own), own.call("POST", f"{server}/wait").json()["signal"]) == ([], 9)


def test_signals(own):
    process = own.start("trap 'echo hup' HUP; echo ready; while :; do sleep 0.05; done")
    output = own.events(f"{process}/output")
    output.until(b"ready")
    assert own.call("POST", f"{process}/signal", {"signal": "sighup"}).status == 204
    output.until(b"hup")
    assert refusal(own.call("POST", f"{process}/signal", {"signal": "NOPE"})) == (400, "invalid")
    assert own.call("DELETE", process).json() | {"pid": 0} == own.call("GET", process).json() | {"pid": 0}
    assert output.rest()[2] == {"status": "cancelled", "exit_code": 143, "signal": 15}


def test_what_a_profile_restricts(daemon):
    with Workspace(daemon, profile="strict") as strict:
        assert refusal(strict.call("POST", "/processes", {"command": "true"})) == (403, "rejected")
        assert refusal(strict.client.try_run("1", session=strict.id, env={"TZ": "UTC"})) == (403, "rejected")
        answer = strict.client.call("POST", "/v1/sessions", {"profile": "listed", "env": {"BASH_ENV": "x"}})
        assert refusal(answer) == (403, "rejected")
    with Workspace(daemon, profile="listed") as listed:
        assert listed.exec("echo $TZ", env={"TZ": "secret-zone"})[0] == b"secret-zone\n"
        assert refusal(listed.call("POST", "/processes", {"argv": ["ls"]})) == (403, "rejected")
        assert "secret-zone" not in daemon.audit_log.read_text()
    with Workspace(daemon, profile="brief") as brief:
        assert (brief.exec("sleep 600")[2]["status"], brief.exec("(setsid sleep 600 &)")[2]) == ("timeout", OK)
        wait_for(lambda: brief.call("GET", "").json()["processes"] == 0, "what it left to be ended")
        assert refusal(brief.call("POST", "/processes", {"command": "true"})) == (403, "budget_used")


def test_egress_serves_processes_and_not_what_a_run_left(daemon, site):
    fetch = f"python3 -c 'import urllib.request as u; print(u.urlopen(\"http://{site}/\", timeout=9).status)'"
    with Workspace(daemon, profile="online") as own:
        own.run(f"(until [ -e go ]; do sleep 0.02; done; {fetch} >out 2>&1; touch done) &")
        fetched = own.exec(f"touch go; {fetch}; until [ -e done ]; do sleep 0.02; done")
        assert fetched == (b"200\n", b"", OK), fetched[1][-400:]
        assert b"Traceback" in own.file("GET", "files", "out").body
        assert succeeded(own.run(fetch)) == "200\n"
        seen = records(daemon.audit_log, event="connection", session=own.id)
        assert [(each["id"] is None, each["allowed"]) for each in seen] == [(True, True), (False, True)]
        assert own.duplex("/ports/3128").status == 400


def test_a_port_carries_both_ways_and_a_half_close(own):
    assert own.duplex("/ports/8000").status == 404
    own.events("/processes", {"command": ECHO_SERVER}).until(b"ready")
    data, connection = os.urandom(4 << 20), own.duplex("/ports/8000")
    with ThreadPoolExecutor() as threads:
        echoed = threads.submit(connection.rest)
        for at in range(0, len(data), 1 << 16):
            connection.send(DATA, data[at : at + (1 << 16)])
        connection.send(END)
        assert echoed.result() == (data + b"bye", {})


def test_nothing_is_left_for_the_next_session(daemon):
    with Workspace(daemon) as first:
        sandbox = first.call("GET", "").json()["sandbox"]
        followed = first.events("/processes", {"command": "trap '' TERM HUP; setsid sleep 600 & yes"})
        terminal = first.duplex(
            "/processes", {"command": "echo secret; sleep 600", "terminal": {"rows": 9, "columns": 9}}
        )
        terminal.until(b"secret")
        watch = first.events("/watch?recursive=true")
        listen = "import socket, time; s = socket.create_server(('', 8000)); print('up'); time.sleep(600)"
        first.events("/processes", {"argv": ["python3", "-uc", listen]}).until(b"up")
        tunnel = first.duplex("/ports/8000")
        assert first.call("DELETE", "").status == 204
        assert followed.rest()[2]["code"] == watch.rest()[2]["code"] == "session_ended"
        assert terminal.rest()[1]["code"] == "session_ended"
        assert tunnel.receive()[0] == CLOSE
        ended = records(daemon.audit_log, event="process_end", session=first.id)
        assert [each["status"] for each in ended] == ["error"] * 3
    with Workspace(daemon) as second:
        left = succeeded(
            second.run("pgrep -c 'sleep|yes|warden'; ls /dev/pts; grep -c 1F40 /proc/net/tcp; ls -A", "bash")
        )
        assert (left.split(), second.call("GET", "/processes").json()) == (
            ["1", "ptmx", "0", ".sandpool-block.sh"],
            {"processes": []},
        )
        assert sandbox in second.client.sandboxes() or f"retiring {sandbox}: a socket" in daemon.log()


def test_the_command_line(own):
    def session(*args, **options):
        done = own.daemon.command("session", *args, **options)
        return done.returncode, done.stdout

    assert session(
        "exec", "-i", "-e", "A=1", "-w", "/tmp", own.id, "sh", "-c", "cat; echo $A $PWD; exit 4", stdin=b"\0"
    ) == (4, b"\0" + b"1 /tmp\n")
    assert [session("exec", own.id, name)[0] for name in ("absent", "/etc/passwd")] == [127, 126]
    assert session("shell", own.id, stdin=b"echo $OF") == (0, b"session\n")
    assert session("exec", "-d", own.id, "sh", "-c", "echo up; exec sleep 600") == (0, b"5\n")
    assert json.loads(session("ps", "--json", own.id)[1])[-1]["status"] == "running"
    wait_for(lambda: sleepers(own), "the process")
    assert session("kill", own.id, 5, "INT") == (0, b"")
    assert (session("wait", own.id, 5), session("attach", own.id, 5)) == ((130, b""), (130, b"up\n"))


def test_the_command_line_passes_a_terminal_and_a_signal_on(own):
    argv, env = [own.daemon.binary, "session"], {"HOME": str(own.daemon.folder)}
    outer, inner = pty.openpty()
    with (
        subprocess.Popen([*argv, "shell", own.id], env=env, stdin=inner, stdout=inner) as shell,
        open(outer, "r+b", 0) as terminal,
    ):
        os.close(inner)
        seen = terminal.read(1000)
        terminal.write(b"tty; exit 9\n")
        while b"/dev/pts/0" not in seen:
            seen += terminal.read(1000)
        assert shell.wait(PATIENCE) == 9
    script = "trap 'exit 5' INT; echo up; sleep 600"
    with subprocess.Popen([*argv, "exec", own.id, "sh", "-c", script], env=env, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for(lambda: sleepers(own), "the process")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 5


def test_the_command_line_forwards_a_port(own):
    data = os.urandom(3 << 20)
    own.file("PUT", "files", "page", data)
    own.events("/processes", {"command": "python3 -um http.server 8000"}).until(b"Serving")
    argv = [own.daemon.binary, "session", "forward", own.id, "8000", "0"]
    with background(argv, env={"HOME": str(own.daemon.folder)}, stdout=subprocess.PIPE) as forward:
        address = forward.stdout.readline().decode().strip()
        with socket.create_connection(("127.0.0.1", int(address.split(":")[1]))):
            assert urllib.request.urlopen(f"http://{address}/page", timeout=PATIENCE).read() == data
        own.call("DELETE", "")
        assert forward.wait(PATIENCE) == 125


def test_a_server_is_remembered_however_many_processes_ended_before_it(own):
    server = own.start("sleep 600")
    for _ in range(40):
        own.exec("true")
    assert own.call("DELETE", server).json()["status"] == "cancelled"
    assert len(own.call("GET", "/processes").json()["processes"]) == 32


def test_ending_a_terminals_input_twice_does_no_harm(own):
    terminal = own.duplex(
        "/processes", {"command": "while :; do cat >/dev/null; done", "terminal": {"rows": 9, "columns": 9}}
    )
    terminal.send(END)
    terminal.send(END)
    terminal.send(DATA, b"line\n" * 14000 + b"last\n")
    wait_for(lambda: terminal.send(DATA, b"last\n") or b"last" in terminal.receive()[1], "the echo")
    assert own.exec("echo alive")[0] == b"alive\n"


def test_killing_its_supervisor_does_not_free_a_processs_children(own):
    own.start("sleep 777 & until [ -e begun ]; do sleep 0.1; done; kill -9 $PPID; wait")
    wait_for(lambda: own.run("pgrep -f '^slee[p] 777'")["exit_code"] == 0, "the child")
    own.file("PUT", "files", "begun", b"")
    wait_for(lambda: own.run("pgrep -f 'slee[p] 777'")["exit_code"] == 1, "the child to go")
