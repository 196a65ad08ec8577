"""Finding an engine and an image, and what is left when either side fails."""

import contextlib
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, BUSYBOX, SUITE, Sandpool, free_port, refused, succeeded, wait_for
from proxy import reply


def without_host(command, sockets, programs=""):
    del command.env["DOCKER_HOST"]
    command.env["PATH"] = programs or str(command.folder)
    command.configure(engine={"sockets": sockets})


@pytest.mark.parametrize("source", ["CONTAINER_HOST", "config", "sockets"])
def test_ways_to_name_the_engine(sandpool, source):
    without_host(
        sandpool, ["/nonexistent/docker.sock", "/dev/null", sandpool.engine.socket] if source == "sockets" else []
    )
    if source == "config":
        sandpool.configure(engine={"host": f"unix://{sandpool.engine.socket}"})
    elif source == "CONTAINER_HOST":
        sandpool.configure(engine={"host": "unix:///nonexistent/overruled.sock"})
        sandpool.env[source] = f"unix://{sandpool.engine.socket}"
    assert succeeded(sandpool.sh("echo found")) == "found\n"


def as_nobody(command, folder):
    """Runs from a folder that a user with no rights can read."""
    Path(folder).chmod(0o755)
    binary = shutil.copy(BUILD / "sandpool", folder)
    env = {name: value for name, value in command.env.items() if name != "SANDPOOL_CONFIG"} | {"PATH": folder}
    env["SANDPOOL_STATE_DIR"] = f"{folder}/state"
    os.makedirs(env["SANDPOOL_STATE_DIR"], exist_ok=True)
    os.chown(env["SANDPOOL_STATE_DIR"], 65534, 65534)
    argv = [binary, "run", "--json", "--config", "/dev/null", "--lang", "sh", "--image", BUSYBOX]
    options = {"user": 65534, "group": 65534, "extra_groups": [], "capture_output": True, "timeout": 120}
    return json.loads(subprocess.run(argv, input=b"echo ran", env=env, **options).stdout)


def test_no_permission_on_the_socket(sandpool):
    with tempfile.TemporaryDirectory() as folder:
        refused(as_nobody(sandpool, folder), "no permission", sandpool.engine.socket, "usermod")


@pytest.mark.parametrize("name", ["docker.sock", "podman/podman.sock"])
def test_a_users_own_socket_is_found_past_one_that_is_barred(once, interpose, name):
    proxy = interpose(once)
    socket = Path(proxy.address.removeprefix("unix://"))
    socket.chmod(0o777)
    (socket.parent / "podman").mkdir()
    (socket.parent / name).symlink_to(socket)
    once.env = {"XDG_RUNTIME_DIR": str(socket.parent)}
    assert succeeded(as_nobody(once, str(socket.parent))) == "ran\n"
    assert proxy.requests


def test_no_engine(once):
    without_host(once, ["/nonexistent/docker.sock"])
    refused(once.sh("id"), "found no container engine", "/nonexistent/docker.sock", "install Docker or Podman")


@pytest.mark.parametrize(
    ("host", "cause"),
    [("unix:///nonexistent/docker.sock", "is running"), ("ssh://box", "ssh -L"), ("docker", "is not unix://")],
)
def test_a_named_host_has_no_fallback(once, host, cause):
    once.env["DOCKER_HOST"] = host
    refused(once.sh("id"), "DOCKER_HOST", cause)


def private_services(command):
    """Processes that inherited this test's marker, other than the command itself."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(command.folder).encode() in (process / "environ").read_bytes():
                found += re.findall(rb"unix://(/tmp/sandpool-podman-\w+)/", (process / "cmdline").read_bytes())
    return found


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_private_podman_service_ends_with_the_command(podman, tmp_path, ending):
    command = Sandpool(podman, tmp_path)
    without_host(command, [], os.environ["PATH"])
    assert command.sh("exec dd if=/dev/zero of=/dev/null bs=600M count=1")["status"] == "out_of_memory"
    assert (private_services(command), sorted(os.listdir(tmp_path))) == ([], ["sandpool.yaml", "state"])
    with command.started("echo ready; sleep 600", start_new_session=True) as process:
        process.stdout.readline()
        (folder,) = set(private_services(command))
        os.killpg(process.pid, ending)
        process.wait(60)
    wait_for(
        lambda: not (podman.own_containers() or private_services(command) or os.path.exists(folder)), "clean-up", 30
    )


def test_a_podman_that_cannot_start_is_quoted(once):
    program = once.folder / "podman"
    program.write_text("#!/bin/sh\necho 'no subuid ranges' >&2; exit 1")
    program.chmod(0o755)
    without_host(once, [], f"{once.folder}:/usr/bin:/bin")
    refused(once.sh("id"), "no subuid ranges", "podman info")


def make_certificate(folder):
    folder.mkdir()
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    subprocess.run(
        ["openssl", "req", "-x509", *key, *subject, "-out", "cert.pem"], cwd=folder, check=True, capture_output=True
    )
    shutil.copy(folder / "cert.pem", folder / "ca.pem")
    return folder


def test_tls_with_a_client_certificate(sandpool, interpose):
    trusted, stranger = (make_certificate(sandpool.folder / name) for name in ("trusted", "stranger"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=trusted / "ca.pem")
    tls.load_cert_chain(trusted / "cert.pem", trusted / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    interpose(sandpool, tls=tls)
    sandpool.env |= {"DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": str(trusted), "https_proxy": "http://127.0.0.1:1"}
    (sandpool.folder / "data").write_bytes(bytes(4 << 20))
    result = sandpool.sh("cp data copy; wc -c <copy", flags=["--file", "data"])
    assert (succeeded(result), result["files"][0]["size"]) == ("4194304\n", 4 << 20)
    sandpool.env["DOCKER_CERT_PATH"] = str(stranger)
    refused(sandpool.sh("id"), "certificate", str(stranger))


@pytest.mark.parametrize(("offered", "spoken"), [("1.41", "1.41"), ("1.43", "1.43"), ("1.52", "1.44")])
def test_the_api_version_is_negotiated(once, interpose, offered, spoken):
    def only_that_version(request):
        if request.path == "/_ping":
            return reply(200, b"OK", Api_Version=offered)
        if not request.path.startswith(f"/v{spoken}/"):
            return reply(400, {"message": "client version is too old or too new"})
        request.path = request.path.removeprefix(f"/v{spoken}")
        return None

    interpose(once, on_request=only_that_version)
    assert succeeded(once.sh("echo ran")) == "ran\n"


BROKEN = {
    "old engine": ("/_ping", reply(200, b"OK", Api_Version="1.40"), "upgrade to Docker 20.10"),
    "a web server": ("/_ping", reply(200, b"<html>"), "not a working Docker or Podman"),
    "not http": ("/_ping", b"SSH-2.0\r\n", "cannot talk to the engine"),
    "cut json": ("/images/", reply(200, b'{"Id": "sha'), "broken description"),
    "wrong types": ("/images/", reply(200, {"Id": [], "Config": 1}), "broken description"),
    "endless reply": ("/images/", reply(200, bytes(9 << 20)), "too large"),
    "other architecture": ("/images/", reply(200, {"Id": "a", "Architecture": "s390x"}), "s390x"),
    "create fails": ("/create", reply(500, {"message": "disk \x1b[2Jfull"}), "disk \\x1b[2Jfull"),
    "attach fails": ("/attach", b"HTTP/1.1 409 Conflict\r\n\r\nit is paused\r\n", "it is paused"),
    "attach hangs up": ("/attach", b"", "no proper reply"),
    "start fails": ("/start", reply(500, {"message": "no runtime"}), "no runtime"),
}


@pytest.mark.parametrize(("route", "answer", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_reply(once, interpose, route, answer, message):
    interpose(once, on_request=lambda request: answer if route in request.path else None)
    refused(once.sh("id"), message)


def test_an_engine_of_another_architecture(once, interpose):
    answers = {"/volumes/": reply(404), "/version": reply(200, {"Os": "linux", "Arch": "riscv64"})}
    interpose(once, on_request=lambda request: next((a for route, a in answers.items() if route in request.path), None))
    refused(once.sh("id"), "linux/riscv64")


def test_a_missing_image(sandpool):
    refused(sandpool.sh("id", image="absent:1"), "does not have the image absent:1", "'never'")
    sandpool.configure(engine={"pull": "missing"})
    refused(sandpool.sh("id", image=f"127.0.0.1:{free_port()}/absent"), "cannot pull the image", "check its name")


def test_the_default_image_falls_back_to_stock_python(once, interpose):
    def bare_engine(request):
        return reply(404, {"message": "not here"}) if "/images/" in request.path else None

    proxy = interpose(once, on_request=bare_engine)
    once.configure(engine={"pull": "missing"})
    refused(once.python("1"), "python:3.13-slim", "make image")
    assert proxy.requests[-1].endswith("/images/create?fromImage=docker.io/library/python:3.13-slim")


def test_pulls(sandpool, docker, registry):
    image = f"{registry}/busybox-{SUITE}"
    docker.cli("tag", BUSYBOX, image)
    digest = re.search(r"sha256:\w+", docker.cli("push", image)).group()
    docker.cli("rmi", image)

    def pulls(rule, reference):
        sandpool.configure(engine={"pull": rule})
        done = sandpool.raw("run", "--json", "--lang", "sh", "--image", reference, stdin=b"echo ran")
        assert succeeded(json.loads(done.stdout)) == "ran\n"
        return done.stderr.count(b"\n") > 1 and f"pulling {reference}".encode() in done.stderr

    try:
        assert [pulls("missing", image), pulls("missing", image), pulls("always", image)] == [True, False, True]
        assert pulls("always", f"{image}@{digest}")
    finally:
        sandpool.engine.cli("rmi", image, check=False)


@pytest.mark.parametrize("state", ["absent", "empty"])
def test_several_commands_install_the_warden_at_once(sandpool, interpose, state):
    volume = f"sandpool-test-{SUITE}"

    def own_volume(request):
        request.path = re.sub(r"sandpool-warden-\w+-\w+", volume, request.path)
        if request.method == "POST":
            request.body = re.sub(rb"sandpool-warden-\w+-\w+", volume.encode(), request.body)

    interpose(sandpool, on_request=own_volume)
    if state == "empty":
        sandpool.engine.cli("volume", "create", volume)
    try:
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(lambda n: succeeded(sandpool.sh(f"printf {n}")), range(4))) == list("0123")
    finally:
        sandpool.engine.cli("volume", "rm", volume)


def test_docker_is_given_time_to_notice_an_end_but_a_stop_is_a_kill(once):
    with once.started("echo begun; sleep 600") as process:
        assert process.stdout.readline() == b"begun\n"
        config = json.loads(once.engine.cli("inspect", *once.engine.own_containers()))[0]["Config"]
    assert (config["StopTimeout"], config["StopSignal"]) == (10, "SIGKILL")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_and_cleans_up(sandpool, ending):
    with sandpool.started("trap '' INT TERM; echo begun; touch begun; sleep 600", "--json") as process:
        wait_for(
            lambda: any(
                "sleep" in sandpool.engine.cli("top", c, check=False) for c in sandpool.engine.own_containers()
            ),
            "the block",
        )
        process.send_signal(ending)
        result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["status"], result["output"]) == (130, "cancelled", "begun\n")
    assert result["blocks"][0]["status"] == "cancelled"


@pytest.mark.parametrize("route", ["/_ping", "/create", "/start"])
def test_ctrl_c_before_the_block_runs_nothing(once, interpose, route):
    started = []

    def interrupt(request):
        if route in request.path:
            wait_for(lambda: started, "the pid")[0].send_signal(signal.SIGINT)

    interpose(once, on_request=interrupt)
    with once.started("echo ran") as process:
        started.append(process)
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 130)


@pytest.mark.parametrize("route", ["/_ping", "/images/", "/attach", "/start"])
def test_ctrl_c_works_while_the_engine_hangs(once, interpose, route):
    released = threading.Event()

    def hang(request):
        return released.wait(120) and b"" if route in request.path else None

    proxy = interpose(once, on_request=hang)
    with once.started("echo ran") as process:
        wait_for(lambda: any(route in request for request in proxy.requests), "the request")
        process.send_signal(signal.SIGINT)
        assert process.wait(9) == 130
    released.set()


def test_a_command_that_was_suspended_past_its_deadline_gets_its_result(once):
    with once.started("echo ready; sleep 1; echo done", "--timeout", "5") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        time.sleep(26)
        process.send_signal(signal.SIGCONT)
        assert (process.stdout.read(), process.wait(60)) == (b"done\n", 0)


@pytest.mark.parametrize("script", ["sleep 600", "yes"])
def test_the_container_does_not_outlive_a_killed_command(sandpool, script):
    with sandpool.started(f"echo ready; {script}", "--timeout", "600") as process:
        process.stdout.readline()
        assert sandpool.engine.own_containers()
        process.kill()
    wait_for(lambda: not sandpool.engine.own_containers(), "the container to go", 30)


def test_a_container_killed_in_mid_run(sandpool):
    with sandpool.started("echo ready; sleep 600") as process:
        process.stdout.readline()
        sandpool.engine.cli("kill", *sandpool.engine.own_containers(), check=False)
        message = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 125
    assert re.fullmatch(r"sandpool: the sandbox \S+ was lost: .*; run again.*\n", message)


def test_the_host_has_a_deadline_of_its_own(once):
    with once.started("echo ready; sleep 600", "--timeout", "10") as process:
        process.stdout.readline()
        pid = once.engine.cli("inspect", "--format", "{{.State.Pid}}", *once.engine.own_containers())
        os.kill(int(pid), signal.SIGSTOP)
        assert b"stopped answering" in process.communicate(timeout=90)[1]
