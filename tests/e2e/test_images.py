"""Building images, pulling them with the user's log-in, and the scan before a rotation."""

import base64
import datetime
import hashlib
import json
import re
import subprocess

import pytest
from daemon import Daemon
from harness import (
    BUILD,
    BUSYBOX,
    EXECUTOR,
    OWN_LABEL,
    SUITE,
    Sandpool,
    background,
    free_port,
    listens,
    records,
    refused,
    succeeded,
    wait_for,
)
from packages import package_index

PASSWORD = "s3cret:?>~~~"
# bcrypt of that, which is all that the registry reads.
HTPASSWD = "tester:$2b$04$OhP5oNfbFshtbz9.awJX1u36mD5S8HCHNhfAlitMdBwJXJMdLbZD6\n"
LOGIN = base64.b64encode(f"tester:{PASSWORD}".encode()).decode()


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def image_id(engine, name):
    found = engine.cli("image", "inspect", "--format", "{{.Id}}", name, check=False)
    return found.strip().removeprefix("sha256:")


@pytest.fixture
def name(engine):
    name = f"localhost/sandpool-test-built-{SUITE}"
    yield name
    engine.cli("rmi", "-f", *engine.cli("images", "-q", name).split(), check=False)


def offer_package_with_manuals(folder):
    """Adds `tiny-manuals` to apt's index. It links manual pages as it is installed, as Java and PostgreSQL do."""
    control = "Package: tiny-manuals\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: links\n"
    (folder / "manuals/DEBIAN").mkdir(parents=True)
    (folder / "manuals/DEBIAN/control").write_text(control)
    pages = " ".join(f"--slave /usr/share/man/man{n}/tiny.{n} tiny.{n} /etc/passwd" for n in (1, 7))
    script(folder / "manuals/DEBIAN/postinst", f"update-alternatives --install /usr/bin/yea yea /bin/true 1 {pages}")
    subprocess.run(["dpkg-deb", "--build", "manuals", "manuals.deb"], cwd=folder, check=True, capture_output=True)
    data = (folder / "manuals.deb").read_bytes()
    with open(folder / "Packages", "a") as listing:
        listing.write(f"\n{control}Filename: ./manuals.deb\nSize: {len(data)}\n")
        listing.write(f"SHA256: {hashlib.sha256(data).hexdigest()}\n")


def test_a_build_adds_packages_and_is_tagged_with_the_date(podman, tmp_path):
    """Docker has built the executor image itself in this way."""
    command = Sandpool(podman, tmp_path)
    name = f"localhost/sandpool-test-extras-{SUITE}"
    with package_index(command.folder / "index") as index:
        offer_package_with_manuals(command.folder / "index/apt")
        sources = (
            f"rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://{index}/apt ./' >/etc/apt/sources.list"
        )
        base = f"FROM {EXECUTOR}\nUSER 0\nLABEL {OWN_LABEL}\nRUN rm -rf /usr/share/man; {sources}"
        command.engine.cli("build", "--network=none", "--tag", f"{name}:base", "-", stdin=base.encode())
        command.env["PIP_INDEX_URL"] = f"http://{index}/simple"
        flags = ["image", "build", "--from", f"{name}:base", "--tag", name, "--apt", "tiny-manuals"]
        days = [datetime.datetime.now(datetime.timezone.utc).date()]
        try:
            done = command.raw(*flags, "--json", "--pip", "tiny>=1; python_version > '3'", "--apt", "tiny-data")
            assert done.returncode == 0, done.stderr.decode()
            days.append(datetime.datetime.now(datetime.timezone.utc).date())
            assert json.loads(done.stdout)["tags"] in [[f"{name}:{day}", f"{name}:latest"] for day in days]
            assert b"Successfully installed tiny-1.0" in done.stderr
            for tag in json.loads(done.stdout)["tags"]:
                assert f"sha256:{image_id(command.engine, tag)}" == json.loads(done.stdout)["id"]
            result = command.bash("cat /tiny.txt; tiny; yea && id -u", "--image", name)
            assert succeeded(result) == "from apt\ntiny program\n10001\n"
        finally:
            command.engine.cli(
                "rmi", *command.engine.cli("images", "--format", "{{.Repository}}:{{.Tag}}", name).split()
            )


def test_an_image_is_named_only_once_it_is_built_and_scanned(sandpool, name):
    flags = ["image", "build", "--quiet", "--from", BUSYBOX, "--tag", f"{name}:stable"]
    done = sandpool.raw(*flags, "--pip", '$(touch x)\n"', "--pip", "tiny")
    assert (done.returncode, b"is not a package" in done.stderr) == (125, True)
    done = sandpool.raw(*flags, "--pip", "tiny")
    assert (done.returncode, b"python3: not found" in done.stderr, b"could not build" in done.stderr) == (
        125,
        True,
        True,
    )

    scanner = script(sandpool.folder / "scan", 'echo "CVE-1 in $2"; exit "$1"')
    sandpool.configure(rotation={"scan": [scanner, "3"]})
    done = sandpool.raw(*flags)
    assert (done.returncode, b"CVE-1 in sha256:" in done.stderr, b"exited with 3" in done.stderr) == (125, True, True)
    assert image_id(sandpool.engine, f"{name}:stable") == ""

    sandpool.configure(rotation={"scan": [scanner, "0"]})
    done = sandpool.raw(*flags)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert succeeded(sandpool.sh("echo ran", image=f"{name}:stable")) == "ran\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "the one action is 'build'"),
        (["build", "--pip", "--index-url=x"], "is not a package"),
        (["build", "--apt", "git curl"], "give each its own --apt"),
        (["build", "--tag", "Mine"], "lower case"),
        (["build", "--tag", "a&b"], "is not NAME or NAME:TAG"),
        (["build", "--base", "a", "--from", "b"], "not both"),
    ],
)
def test_a_bad_build_flag(once, flags, cause):
    done = once.raw("image", *flags)
    assert (done.returncode, cause in done.stderr.decode()) == (125, True)


class PrivateRegistry:
    def __init__(self, docker, folder, port):
        self.docker, self.host = docker, f"127.0.0.1:{port}"
        self.image = f"{self.host}/team/private-{SUITE}"
        self.logins = folder / "logins"
        self.logins.mkdir()
        (self.logins / "config.json").write_text(json.dumps({"auths": {self.host: {"auth": LOGIN}}}))

    def push(self, marker):
        """Gives the digest of an image whose PATH holds the marker, and which Docker no longer has."""
        self.docker.import_busybox(self.image, f"ENV PATH=/bin:/{marker}")
        digest = re.search(r"sha256:\w+", self.docker.cli("--config", self.logins, "push", self.image)).group()
        self.docker.cli("rmi", self.image)
        return digest


@pytest.fixture
def private_registry(docker, tmp_path):
    port = free_port()
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    config = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": f"127.0.0.1:{port}"}}
    config["auth"] = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with background([BUILD / "tools/docker-registry", "serve", tmp_path / "registry.yml"], **quiet):
        wait_for(lambda: listens(("127.0.0.1", port)), "the registry")
        yield PrivateRegistry(docker, tmp_path, port)


def test_a_pull_and_a_build_use_the_users_login(sandpool, private_registry, name):
    registry, folder = private_registry, sandpool.folder
    registry.push("one")
    sandpool.env |= {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "PATH": f"{folder}:/bin"}
    sandpool.configure(engine={"pull": "always"})
    refused(sandpool.sh("id", image=registry.image), "cannot pull", "login")
    answer = json.dumps({"Username": "tester", "Secret": PASSWORD})
    script(folder / "docker-credential-mine", f"[ \"$1 $(cat)\" = 'get {registry.host}' ] && echo '{answer}'")
    wrong = {"auth": base64.b64encode(b"tester:wrong").decode()}
    ways = [
        ("containers/auth.json", {"auths": {registry.host: wrong, f"{registry.host}/team": {"auth": LOGIN}}}),
        (".docker/config.json", {"auths": {registry.host: {}}, "credsStore": "mine"}),
        (".docker/config.json", {"auths": {"other.test": wrong, f"https://{registry.host}/v2/": {"auth": LOGIN}}}),
    ]
    try:
        for file, logins in ways:
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text("\ufeff" + json.dumps(logins, indent=1).replace("\n", "\r\n"))
            assert succeeded(sandpool.sh("echo $PATH", image=registry.image)) == "/bin:/one\n"
            (folder / "containers/auth.json").unlink(missing_ok=True)
        done = sandpool.raw("image", "build", "--pull", "--from", registry.image, "--tag", name)
        assert done.returncode == 0, done.stderr
    finally:
        sandpool.engine.cli("rmi", registry.image, check=False)
    (folder / ".docker/config.json").write_text(json.dumps({"credHelpers": {registry.host: "absent"}}))
    refused(sandpool.sh("id", image=registry.image), "docker-credential-absent", "PATH")
    (folder / ".docker/config.json").write_text("{")
    refused(sandpool.sh("id", image=registry.image), "config.json is not a JSON object", "at line 1, column 2")


def test_rotation_pulls_and_is_gated_by_the_scan(docker, private_registry, tmp_path):
    registry, verdict = private_registry, tmp_path / "verdict"
    pinned = f"{registry.image}@{registry.push('one')}"
    verdict.write_text("exit 0")
    scanner = script(tmp_path / "scan", f'echo "$1" >>{tmp_path}/scanned; echo CVE-2; . {verdict}')
    daemon = Daemon(docker.socket, tmp_path)
    daemon.env["DOCKER_CONFIG"] = str(registry.logins)
    daemon.configure(
        image=registry.image,
        pool={"min": 1},
        rotation={"scan": scanner, "scan_timeout": "4s"},
        others={"pinned": {"image": pinned, "pool": {"min": 0}}},
        sections={"engine": {"pull": "missing"}},
    )
    try:
        with daemon.running():
            client = daemon.client()

            def marker(profile="default"):
                return succeeded(client.run("echo ${PATH#*:/}", "sh", profile=profile)).strip()

            assert marker() == "one"
            (tmp_path / "scanned").unlink()
            registry.push("two")
            for failure, words in [("exit 1", "failed its scan"), ("/bin/sleep 600", "did not end within 4 s")]:
                verdict.write_text(failure)
                done = daemon.command("rotate", "--pull", "--profile", "default")
                assert (done.returncode, words in done.stderr.decode()) == (125, True)
                session = client.open()
                assert marker() == "one"
                client.end(session)
            assert b'sandpool_scan_failures_total{profile="default"} 2' in client.call("GET", "/metrics").body
            assert len(records(daemon.audit_log, event="rotation", status="error")) == 2
            assert "CVE-2" in daemon.log()

            verdict.write_text("exit 0")
            assert daemon.command("rotate", "--pull").returncode == 0
            assert (marker(), marker("pinned")) == ("two", "one")
            verdict.write_text("exit 1")
            assert daemon.command("rotate", "--profile", "default").returncode == 0
            assert b'sandpool_scan_failures_total{profile="default"} 3' in client.call("GET", "/metrics").body
            assert f"sha256:{image_id(docker, registry.image)}" in (tmp_path / "scanned").read_text().split()
    finally:
        docker.cli("rmi", registry.image, pinned, check=False)


def test_a_restart_takes_no_image_that_has_not_passed_the_scan(engine, name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("d")
    scans, refused_ids, ids = folder / "scans", folder / "refused", {}
    scanner = script(folder / "scan", f'echo "$1" >>{scans}; ! /bin/grep -q "${{1#sha256:}}" {refused_ids}')
    daemon = Daemon(engine.socket, folder)
    daemon.configure(image=name, pool={"min": 0}, rotation={"scan": scanner})
    refused_ids.write_text("")

    def publish(marker):
        engine.import_busybox(name, f"ENV PATH=/bin:/{marker}")
        ids[marker] = image_id(engine, name)

    def restart():
        """What runs then, or why nothing does; and how many scans that took."""
        scans.write_text("")
        with daemon.running():
            answers = [daemon.client().try_run("echo ${PATH#*:/}", "sh") for _ in range(2)]
        said = {each.json()["output"].strip() if each.status == 200 else each.status for each in answers}
        return *said, len(scans.read_text().split())

    try:
        publish("good")
        assert (restart(), restart()) == (("good", 1), ("good", 0))
        publish("bad")
        refused_ids.write_text(ids["bad"])
        assert restart() == ("good", 1)
        assert "the last image to pass" in daemon.log()
        engine.cli("rmi", ids["good"])
        assert restart() == (503, 1)
        refused_ids.write_text("")
        assert restart() == ("bad", 1)
    finally:
        engine.cli("rmi", "-f", *ids.values(), check=False)
