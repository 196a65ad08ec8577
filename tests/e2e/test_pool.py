"""The warm pool: its size, its queue, rotation, and the daemon's life."""

import collections
import contextlib
import itertools
import json
import os
import pwd
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemon import Daemon, serving
from harness import BUSYBOX, OWN_LABEL, PATIENCE, SUITE, records, succeeded, wait_for
from proxy import Proxy, reply

WAIT = "sleep 600"


def says(client, code="echo ran", **fields):
    return succeeded(client.run(code, "sh", **fields)).strip()


def ended(client, session, why):
    wait_for(lambda: session not in [each["id"] for each in client.status()["sessions"]], "the session's end")
    answer = client.try_run("true", "sh", session)
    assert (answer.status, why in answer.json()["detail"]) == (410, True), answer.body


def test_it_fills_grows_to_its_maximum_and_shrinks(serve):
    daemon = serve(pool={"min": 2, "max": 4, "idle": 1})
    daemon.wait_until_warm(2)
    client = daemon.client()
    with ThreadPoolExecutor(6) as threads:
        runs = [threads.submit(says, daemon.client(), "sleep 6; echo ran") for _ in range(6)]
        wait_for(lambda: len(client.sandboxes("busy")) == 4, "growth")
        assert len(client.sandboxes()) == 4
        assert [run.result() for run in runs] == ["ran"] * 6
    wait_for(lambda: len(client.sandboxes()) == 2, "shrinking")


def test_the_queue_is_fair_and_bounded(serve):
    daemon = serve(pool={"min": 1, "max": 1}, server={"queue": 3})
    client = daemon.client()
    session = client.open()
    with ThreadPoolExecutor(3) as threads:
        runs = []
        for place in (1, 2, 3):
            runs.append(threads.submit(says, daemon.client(), "echo $$"))
            wait_for(lambda place=place: client.status()["queue"]["waiting"] == place, "a place in the queue")
        answer = client.try_run("true", "sh")
        assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
        client.end(session)
        pids = [int(run.result()) for run in runs]
    assert pids == sorted(pids)


def test_a_wait_has_a_limit(serve):
    daemon = serve(pool={"min": 1, "max": 1}, server={"queue_timeout": 3})
    daemon.wait_until_warm(1)
    client = daemon.client()
    client.open()
    assert "no sandbox came free within 3 s" in client.try_run("true", "sh").json()["detail"]


def test_sessions_leave_a_reserve_and_profiles_share_the_hosts_cap(serve):
    other = {"other": {"image": BUSYBOX, "pool": {"min": 0}}}
    client = serve(pool={"min": 3}, server={"max_sandboxes": 3, "reserve": 1}, others=other).client()
    client.open(), client.open()
    for profile in ("default", "other"):
        assert client.call("POST", "/v1/sessions", {"profile": profile}).status == 429
        assert says(client, profile=profile) == "ran"
        assert len(client.sandboxes()) <= 3


def test_a_busy_profile_does_not_shut_another_out(serve):
    other = {"other": {"image": BUSYBOX, "pool": {"min": 0}}}
    daemon = serve(server={"max_sandboxes": 2, "reserve": 0}, others=other)
    client = daemon.client()
    _, freed = client.open(), client.open()
    with ThreadPoolExecutor() as threads:
        runs = []
        for place, profile in enumerate(["other", "default"], 1):
            runs.append(threads.submit(says, daemon.client(), "cut -d' ' -f1 /proc/uptime", profile=profile))
            wait_for(lambda place=place: client.status()["queue"]["waiting"] == place, "a place in the queue")
        client.end(freed)
        assert float(runs[0].result()) <= float(runs[1].result())


def test_rotating_a_named_profile_checks_it_though_it_is_unused(serve):
    daemon = serve(others={"rare": {"image": "absent:1", "pool": {"min": 0}}})
    assert daemon.command("rotate").returncode == 0
    assert b"absent:1" in daemon.command("rotate", "--profile", "rare").stderr


def test_a_dead_sandbox_costs_only_a_session_that_had_it(engine):
    with serving(engine.socket, image=BUSYBOX) as daemon:
        client = daemon.client()
        session = client.open()
        daemon.wait_until_warm(1)
        engine.cli("rm", "-f", *client.sandboxes("idle", "session"), check=False)
        assert says(client) == "ran"
        ended(client, session, "its sandbox was lost")
    assert engine.own_containers() == []


def test_a_run_whose_code_has_started_is_not_retried(serve, docker):
    daemon = serve()
    client = daemon.client()
    with ThreadPoolExecutor() as threads:
        run = threads.submit(daemon.client().run, f"echo once; {WAIT}", "sh")
        (busy,) = wait_for(lambda: client.sandboxes("busy"), "the run")
        wait_for(lambda: "sleep" in docker.cli("top", busy), "the block")
        docker.cli("kill", busy)
        assert (run.result()["status"], run.result()["output"]) == ("error", "once\n")


def test_a_session_has_a_budget_and_expires(serve):
    client = serve(session={"idle": 3, "max_runs": 2, "max_time": 2}).client()
    by_runs = client.open()
    assert [client.try_run("touch f", "sh", by_runs).status for _ in range(3)] == [200, 200, 403]
    assert client.call("GET", f"/v1/sessions/{by_runs}/files/f").status == 200
    by_time = client.open()
    result = client.run(WAIT, "sh", by_time)
    assert (result["status"], "running time" in result["hint"]) == ("timeout", True)
    assert client.try_run("true", "sh", by_time).status == 403
    ended(client, by_runs, "idle")


@pytest.mark.parametrize("most", [1, 3])
def test_a_sandbox_serves_only_so_many_sessions(serve, most):
    daemon = serve(pool={"min": 1, "max": 1}, rotation={"max_sessions": most})
    assert [says(daemon.client()) for _ in range(2 * most)] == ["ran"] * 2 * most
    served = collections.Counter(each["sandbox"] for each in records(daemon.audit_log, event="run"))
    assert list(served.values()) == [most, most]


def generation(client):
    return client.status()["profiles"][0]["generation"]


@pytest.mark.parametrize("by_schedule", [False, True])
def test_rotation_by_age_and_by_local_schedule_fails_no_run(docker, tmp_path_factory, by_schedule):
    daemon = Daemon(docker.socket, tmp_path_factory.mktemp("d"))
    hour = (time.gmtime().tm_hour + 5) % 24
    schedule = {"schedule": f"* {hour},{(hour + 1) % 24} * * *", "timezone": "local"}
    daemon.configure(image=BUSYBOX, rotation=schedule if by_schedule else {"max_age": 2})
    daemon.env["TZ"] = "XXX-5"
    with daemon.running():
        client = daemon.client()
        daemon.wait_until_warm(2)
        first = set(client.sandboxes("idle"))

        def rotated():
            assert says(client, "sleep 0.2; echo ran") == "ran"
            return generation(client) > 1 and not first & set(client.sandboxes())

        wait_for(rotated, "a rotation")


def test_rotate_picks_up_a_good_image_and_refuses_a_bad_one(engine):
    tag = f"localhost/sandpool-test-rotating:{SUITE}"
    images = []

    def publish(*changes):
        engine.import_busybox(tag, *changes)
        images.append(engine.cli("inspect", "--format", "{{.Id}}", tag).strip())

    publish("ENV PATH=/bin:/first")
    try:
        with serving(engine.socket, image=tag, rotation={"drain": 8}) as daemon:
            client = daemon.client()
            session = client.open()
            publish("ENV PATH=/bin:/second")
            done = daemon.command("rotate")
            assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
            assert (says(client, "echo $PATH"), says(client, "echo $PATH", session=session)) == (
                "/bin:/second",
                "/bin:/first",
            )
            publish('VOLUME ["/.sandpool/current"]')
            done = daemon.command("rotate")
            assert (done.returncode, b"keeps its old sandboxes" in done.stderr) == (125, True)
            engine.cli("rm", "-f", *client.sandboxes("idle"), check=False)
            assert says(client, "echo $PATH") == "/bin:/second"
            ended(client, session, "rotation.drain")
    finally:
        engine.cli("rmi", "-f", *images, check=False)


def test_rotate_pulls_a_newer_image_and_leaves_unused_profiles_alone(docker, registry):
    image = f"{registry}/rotating-{SUITE}"

    def publish(path):
        docker.import_busybox(image, f"ENV PATH={path}")
        docker.cli("push", image)
        docker.cli("rmi", image)

    publish("/bin:/first")
    with serving(docker.socket, image=image, sections={"engine": {"pull": "missing"}}) as daemon:
        client = daemon.client()
        assert says(client, "echo $PATH") == "/bin:/first"
        first = docker.cli("inspect", "--format", "{{.Id}}", image).strip()
        publish("/bin:/second")
        assert daemon.command("rotate", "--pull").returncode == 0
        assert (says(client, "echo $PATH"), "'strict'" in daemon.log()) == ("/bin:/second", False)
    docker.cli("rmi", image, first)


def test_rotate_finds_the_daemon_with_no_environment_at_all(serve):
    """In a mount namespace of its own, where the daemon's folder stands in for this user's home."""
    daemon = serve()
    script = 'cp "$3" "$1/sandpool" && mount --bind "$1" "$2" && exec env -i "$1/sandpool" rotate'
    argv = ["unshare", "--mount", "sh", "-c", script, "sh", daemon.folder, pwd.getpwuid(0).pw_dir, daemon.binary]
    done = subprocess.run(argv, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr, generation(daemon.client())) == (0, b"", b"", 2)


def test_rotate_fails_with_no_daemon(docker, tmp_path):
    done = Daemon(docker.socket, tmp_path).command("rotate")
    assert (done.returncode, b"sandpool serve" in done.stderr) == (125, True)


def test_a_missing_image_is_reported_and_the_daemon_stays_up(serve):
    client = serve(image="absent:1").client()
    answer = client.try_run("true", "sh")
    assert (answer.status, "absent:1" in answer.json()["detail"]) == (503, True)
    assert (client.call("GET", "/readyz").status, client.call("GET", "/healthz").status) == (503, 200)


def test_sighup_reloads_and_a_bad_config_keeps_the_old_one(serve):
    daemon = serve(env={"WHICH": "old"})
    client = daemon.client()
    session = client.open()
    for count, change in enumerate([{"limit": 1}, {"image": "absent:1"}], 1):
        daemon.configure(**{"image": BUSYBOX, "env": {"WHICH": "bad"}} | change)
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda count=count: daemon.log().count("keeping the old config") == count, "the refusal")
        assert says(client, "echo $WHICH") == "old"
    daemon.configure(image=BUSYBOX, env={"WHICH": "new"}, others={"added": {"image": BUSYBOX}})
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in daemon.log(), "the reload")
    assert (says(client, "echo $WHICH"), says(client, "echo $WHICH", session=session)) == ("new", "old")
    assert says(client, profile="added") == "ran"


def test_sigterm_lets_runs_finish_up_to_the_drain_limit(serve):
    daemon = serve(server={"drain": 7})
    client = daemon.client()
    daemon.wait_until_warm(2)
    with ThreadPoolExecutor() as threads:
        short, long = (threads.submit(daemon.client().run, code, "sh") for code in ("sleep 4; echo ran", WAIT))
        wait_for(lambda: len(client.sandboxes("busy")) == 2, "the runs")
        daemon.process.terminate()
        wait_for(lambda: client.status()["draining"], "the drain")
        assert client.try_run("true", "sh").status == 503
        assert (succeeded(short.result()), long.result()["status"]) == ("ran\n", "cancelled")
    assert (daemon.process.wait(60), daemon.socket.exists()) == (0, False)


def test_the_harness_fails_a_daemon_that_does_not_stop(docker, tmp_path_factory):
    daemon = Daemon(docker.socket, tmp_path_factory.mktemp("d"))
    daemon.configure(image=BUSYBOX, pool={"min": 0})

    def freeze():
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitpid(daemon.process.pid, os.WUNTRACED)

    with pytest.raises(AssertionError, match="did not stop"), daemon.running(patience=1):
        freeze()


def test_a_new_daemon_sweeps_its_own_leftovers_and_no_others(engine):
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(engine.socket, folder)
        daemon.configure(image=BUSYBOX, pool={"min": 0})
        with daemon.running():
            instance = daemon.client().status()["instance"]
            daemon.process.kill()
        _, others = (
            engine.cli("create", f"--label=sandpool.instance={label}", BUSYBOX, "true")[:12]
            for label in (instance, f"{instance}0")
        )
        with daemon.running():
            assert daemon.client().status()["instance"] == instance
            assert engine.own_containers() == [others]
    engine.cli("rm", others)


def test_one_failed_create_refuses_nobody_while_other_sandboxes_come_up(docker):
    creates, one_has_failed, all_are_waiting = itertools.count(), threading.Event(), threading.Event()

    def fail_the_first(request):
        if "/containers/create" not in request.path or not json.loads(request.body).get("OpenStdin"):
            return None
        if next(creates) > 0:
            one_has_failed.wait(PATIENCE)
            return None
        all_are_waiting.wait(PATIENCE)
        return reply(500, {"message": "the engine stumbled"})

    with (
        contextlib.closing(Proxy(docker.socket, fail_the_first)) as proxy,
        serving(proxy.address.removeprefix("unix://"), image=BUSYBOX, pool={"min": 0, "max": 4}) as daemon,
        ThreadPoolExecutor(20) as threads,
    ):
        runs = [threads.submit(says, daemon.client()) for _ in range(20)]
        client = daemon.client()
        wait_for(lambda: client.status()["queue"]["waiting"] == 20, "a full queue")
        all_are_waiting.set()
        wait_for(lambda: "stumbled" in str(client.status()["profiles"]), "the failure")
        one_has_failed.set()
        assert [run.result() for run in runs] == ["ran"] * 20
    assert docker.own_containers() == []


def test_a_shutdown_stops_all_code_and_then_ends_a_few_containers_at_a_time(docker):
    removals, may_remove = [], threading.Event()

    def hold_removals(request):
        if request.method == "DELETE" and stopping:
            removals.append(request)
            may_remove.wait(PATIENCE)

    def sleepers():
        return sum(WAIT in docker.cli("top", each, check=False) for each in docker.own_containers())

    stopping = False
    with (
        contextlib.closing(Proxy(docker.socket, hold_removals)) as proxy,
        serving(proxy.address.removeprefix("unix://"), image=BUSYBOX, pool={"min": 0, "max": 9}) as daemon,
    ):
        client = daemon.client()
        for session in [client.open() for _ in range(6)]:
            assert client.call("POST", f"/v1/sessions/{session}/processes", {"argv": WAIT.split()}).status == 201
        assert sleepers() == 6
        stopping, patient_until = True, time.monotonic() + 10
        daemon.process.terminate()
        wait_for(lambda: len(removals) >= 4 and sleepers() == 0, "the code's end")
        time.sleep(1)
        under_way, alive = len(removals), len(docker.cli("ps", "-q", "--filter", f"label={OWN_LABEL}").split())
        is_patient = time.monotonic() < patient_until
        may_remove.set()
        daemon.process.wait(PATIENCE)
    # On a machine so busy that the daemon's patience ran out, the rest have rightly gone too.
    assert (under_way == 4 and alive >= 2) or not is_patient
    assert docker.own_containers() == []
