"""What `make install`, `make deb`, `make daemon-image` and pip produce, used as an operator would."""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from browser import Browser, bridged
from daemon import Daemon, serving
from harness import BUILD, BUSYBOX, EXECUTOR, PATIENCE, ROOT, SUITE, fenced, free_port, succeeded, wait_for

REPLY = fenced(("sh", "echo $((6 * 7))"))
UNITS = [
    "sandpool.service",
    *(f"sandpool-{job}.{kind}" for job in ("rebuild", "rotate") for kind in ("service", "timer")),
]


def call(*argv, check=True, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=PATIENCE, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def build_env():
    """Apart from the make that runs the tests, and from its variables."""
    outer = {"MAKEFLAGS", "MAKELEVEL", "MFLAGS", "BASE", "DESTDIR", "PREFIX", "LIBDIR"}
    return {name: value for name, value in os.environ.items() if name not in outer}


def make(*args, **options):
    return call("make", "-s", "-C", ROOT, *args, env=build_env(), **options)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def commands():
    return re.findall(r"^  ([a-z]+) ", call(BUILD / "sandpool", "--help").stdout, re.MULTILINE)


def options_of(*command):
    return re.findall(r"^  (--[a-z0-9-]+)", call(BUILD / "sandpool", *command, "--help").stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory() as folder:
        make("install", f"PREFIX={folder}")
        yield Path(folder)


def test_an_installed_copy_runs_a_reply(prefix, once):
    once.binary = prefix / "bin/sandpool"
    assert succeeded(once.run(REPLY, "--image", BUSYBOX)) == "42\n"
    assert str(ROOT) not in call("readelf", "-d", once.binary, prefix / "lib/libsandpool.so").stdout


def test_a_c_program_builds_against_an_installed_copy(prefix, once):
    env = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = call("pkg-config", "--cflags", "--libs", "sandpool", env=env).stdout.split()
    assert flags == [f"-I{prefix}/include", f"-L{prefix}/lib", "-lsandpool"]
    call("cc", prefix / "share/doc/sandpool/examples/run_reply.c", *flags, "-o", once.folder / "example")
    once.configure(image=EXECUTOR)
    done = call(once.folder / "example", env=once.env | {"LD_LIBRARY_PATH": str(prefix / "lib")}, cwd=once.folder)
    assert "total.txt holds 42" in done.stdout


def test_the_operators_files_outlast_install_and_uninstall(tmp_path):
    where = f"DESTDIR={tmp_path}"
    make("install", where, umask=0o077)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in tmp_path.rglob("*"))
    assert "libdir=/usr/local/lib\n" in (tmp_path / "usr/local/lib/pkgconfig/sandpool.pc").read_text()
    edited = ["etc/sandpool/sandpool.yaml", "etc/sandpool/rebuild.env", "etc/cron.d/sandpool"]
    for name in edited:
        (tmp_path / name).write_text("# mine\n")
    make("install", where)
    make("uninstall", where)
    assert {name: (tmp_path / name).read_text() for name in files_in(tmp_path)} == dict.fromkeys(edited, "# mine\n")


def test_another_prefix_leaves_etc_alone(tmp_path):
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/sandpool")
    assert [path.name for path in tmp_path.iterdir()] == ["opt"]


def test_a_prefix_that_a_unit_could_not_hold_is_refused(tmp_path):
    done = make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/sand pool", check=False)
    assert (done.returncode, "must be an absolute path" in done.stderr, files_in(tmp_path)) == (2, True, set())


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    make("deb", f"DEB_DIR={folder}")
    (built,) = folder.glob("sandpool_*.deb")
    return built


def test_the_deb(deb, tmp_path):
    root = tmp_path / "root"
    call("dpkg-deb", "--raw-extract", deb, root)
    libdir = f"usr/lib/{call('dpkg-architecture', '-q', 'DEB_HOST_MULTIARCH').stdout.strip()}"
    assert files_in(root) >= {
        "usr/bin/sandpool",
        "usr/include/sandpool/sandpool.h",
        *(f"{libdir}/{name}" for name in ("libsandpool.so", "libsandpool.so.0", "pkgconfig/sandpool.pc")),
        *(f"usr/lib/systemd/{manager}/{unit}" for manager in ("system", "user") for unit in UNITS),
        *(f"usr/share/man/man1/sandpool-{command}.1.gz" for command in commands()),
        "usr/share/man/man5/sandpool.yaml.5.gz",
        "usr/share/bash-completion/completions/sandpool",
        "usr/share/zsh/vendor-completions/_sandpool",
        "usr/share/fish/vendor_completions.d/sandpool.fish",
        "usr/share/doc/sandpool/docs/operating.md",
        "usr/share/sandpool/etc/sandpool/sandpool.yaml",
    }
    assert {line.split()[1] for line in call("dpkg-deb", "--contents", deb).stdout.splitlines()} == {"root/root"}
    assert f"libdir=/{libdir}\n" in (root / libdir / "pkgconfig/sandpool.pc").read_text()
    assert "ExecStart=/usr/bin/sandpool " in (root / "usr/lib/systemd/system/sandpool.service").read_text()
    version = call(root / "usr/bin/sandpool", "--version").stdout.split()[1]
    assert call("dpkg-deb", "--field", deb, "Version").stdout == f"{version}-1\n"

    depends = call("dpkg-deb", "--field", deb, "Depends").stdout
    for library in ("libc6", "libcurl", "libjson-c", "libyaml", "libcmark", "libsodium", "libmicrohttpd", "sysusers"):
        assert library in depends

    # dpkg deletes only what it owns, and that is neither the config nor the state.
    owned = {f"/{name}" for name in files_in(root) if not name.startswith(("usr/", "DEBIAN/"))}
    assert owned == set((root / "DEBIAN/conffiles").read_text().split())
    assert owned == {"/etc/cron.d/sandpool", "/etc/logrotate.d/sandpool"}
    assert not re.search(r"^[^#P\n]", (root / "etc/cron.d/sandpool").read_text(), re.MULTILINE), "a job is on"


def pip_install(folder, source, **env):
    """Into a new environment, with no index. The tests' own setuptools does any building."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    tools = folder.with_name("tools")
    tools.mkdir()
    site = Path(sysconfig.get_path("purelib"))
    for path in [*site.glob("setuptools*"), site / "_distutils_hack"]:
        (tools / path.name).symlink_to(path)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-index", "--no-cache-dir"]
    call(*pip, "--no-build-isolation", source, env=build_env() | env | {"PYTHONPATH": str(tools)}, cwd="/")
    return folder / "bin/sandpool"


@pytest.fixture
def from_the_deb(deb, tmp_path):
    call("dpkg-deb", "--extract", deb, tmp_path / "installed")
    return tmp_path / "installed/usr/bin/sandpool"


@pytest.fixture
def from_the_wheel(tmp_path):
    (wheel,) = BUILD.glob("wheel/*.whl")
    return pip_install(tmp_path / "installed", wheel)


@pytest.fixture
def from_a_git_url(tmp_path):
    """The repository holds the files as they are now, whether or not they have been committed."""
    git = ["git", f"--git-dir={tmp_path}/sandpool.git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    call(*git, "init", "--bare")
    for step in (["add", "--all"], ["commit", "--no-gpg-sign", "--message=all"]):
        call(*git, f"--work-tree={ROOT}", *step, cwd=ROOT)
    url = f"git+file://{tmp_path}/sandpool.git#subdirectory=python"
    return pip_install(tmp_path / "installed", url, CC=str(ROOT / "tests/e2e/reusing-cc"))


@pytest.fixture(scope="module")
def page():
    with Browser() as browser:
        yield browser


E2B_COMMAND = """
from e2b import Sandbox
with Sandbox.create("default") as sandbox:
    print(sandbox.commands.run("echo $((6 * 7))").stdout, end="")
"""


@pytest.mark.parametrize(
    "way", ["from_the_deb", "from_the_wheel", pytest.param("from_a_git_url", marks=pytest.mark.long)]
)
def test_an_install_runs_a_block_an_e2b_command_and_the_console(way, request, docker, page, tmp_path):
    program = request.getfixturevalue(way)
    notices = {path.read_bytes() for path in (tmp_path / "installed").rglob("*copyright")}
    assert notices == {path.read_bytes() for path in ROOT.glob("third_party/*/copyright")} != set()

    port, token = free_port(), call(program, "token", "--e2b").stdout.strip()
    url = f"http://127.0.0.1:{port}"
    daemon = Daemon(docker.socket, tmp_path, program)
    daemon.env["SANDPOOL_TOKEN"] = token
    daemon.configure({"listen": f"127.0.0.1:{port}"}, image=EXECUTOR, pool={"min": 0}, python={"preload": []})
    as_client = {"SANDPOOL_URL": url, "SANDPOOL_TOKEN": token}
    with daemon.running(address=("127.0.0.1", port), cwd=tmp_path), bridged(program, **as_client) as address:
        assert daemon.command("run", stdin=REPLY.encode(), **as_client).stdout == b"42\n"
        as_e2b = {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": token}
        assert call(ROOT / ".venv/e2b/bin/python", "-c", E2B_COMMAND, env=as_e2b, cwd=tmp_path).stdout == "42\n"
        page.get(address)
        page.press("Runs")
        page.find("[aria-label=Runs] code", "echo $((6 * 7))")
        assert page.complaints() == []


@pytest.mark.parametrize("manager", ["system", "user"])
def test_units_verify(prefix, manager, tmp_path):
    env = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path), "MANPATH": str(prefix / "share/man")}
    units = [prefix / "lib/systemd" / manager / unit for unit in UNITS]
    done = call("systemd-analyze", f"--{manager}", "verify", *units, env=env)
    # An unknown key is only a warning, and the host's own units may have some.
    assert "sandpool" not in done.stdout + done.stderr


def test_the_users_are_in_no_other_group(prefix, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/group").write_text("docker:x:990:\n")
    call("systemd-sysusers", f"--root={tmp_path}", prefix / "lib/sysusers.d/sandpool.conf")
    users, groups = (
        [line.split(":") for line in (tmp_path / "etc" / name).read_text().splitlines()] for name in ("passwd", "group")
    )
    assert {user[0]: user[5] for user in users} == {"sandpool": "/var/lib/sandpool", "sandpool-code": "/nonexistent"}
    assert {group[0]: group[3] for group in groups} == {"docker": "", "sandpool": "", "sandpool-code": ""}


def test_the_cron_job_finds_the_service_with_no_environment(prefix, docker):
    etc = prefix / "share/sandpool/etc"
    job = re.search(r"^#0 3 \* \* \* sandpool (.*)", (etc / "cron.d/sandpool").read_text(), re.MULTILINE)[1]
    with serving(docker.socket, prefix / "bin/sandpool", image=BUSYBOX, pool={"min": 1}) as daemon:
        daemon.wait_until_warm(1)
        # The shipped config stands in for /etc's, with only its folder changed.
        config = daemon.folder / "system.yaml"
        shipped = (etc / "sandpool/sandpool.yaml").read_text()
        config.write_text(shipped.replace("/var/lib/sandpool", str(daemon.socket.parent)))
        with contextlib.closing(daemon.client()) as client:
            before = client.sandboxes("idle")
            done = call("/bin/sh", "-c", job, env={"SANDPOOL_CONFIG": str(config)})
            assert (done.stdout, done.stderr, set(before) & set(client.sandboxes("idle"))) == ("", "", set())


@pytest.mark.parametrize("build_fails", [False, True])
def test_the_weekly_job_rotates_only_after_a_good_build(prefix, tmp_path, build_fails):
    crontab = (prefix / "share/sandpool/etc/cron.d/sandpool").read_text()
    job = re.search(r"^#0 4 \* \* 0 sandpool (.*)", crontab, re.MULTILINE)[1]
    (tmp_path / "rebuild.env").write_text('BUILD_FLAGS="--pip scipy>=1 --pip *"\n')
    (tmp_path / "sandpool").write_text(f'#!/bin/sh\necho "$@"\nexit {int(build_fails)}\n')
    (tmp_path / "sandpool").chmod(0o755)
    job = job.replace(f"{prefix}/bin/", f"{tmp_path}/").replace("/etc/sandpool/", f"{tmp_path}/")
    done = call("/bin/sh", "-c", job, check=False, cwd=tmp_path)
    build = "image build --pull --no-cache --quiet --pip scipy>=1 --pip *\n"
    assert (done.returncode, done.stdout) == ((1, build) if build_fails else (0, f"{build}rotate\n"))


def test_man_pages_render_with_every_option(prefix):
    def render(page):
        done = call("man", "--warnings=w", "-l", prefix / "share/man" / page, env=os.environ | {"MANWIDTH": "80"})
        assert done.stderr == ""
        return done.stdout

    overview = render("man1/sandpool.1")
    for command in commands():
        assert f"sandpool-{command}(1)" in overview
        assert set(options_of(command)) <= set(render(f"man1/sandpool-{command}.1").split())
    assert "--key-file FILE" in render("man1/sandpool-audit.1")
    pointed = re.findall(rf"{prefix}/\S+", render("man5/sandpool.yaml.5"))
    assert [Path(path).is_file() for path in pointed] == [True] * 3


def test_bash_completion(prefix):
    def offers(line):
        script = '. "$0"; COMP_WORDS=(sandpool "$@"); COMP_CWORD=$#; _sandpool; echo "${COMPREPLY[@]}"'
        done = call("bash", "-c", script, prefix / "share/bash-completion/completions/sandpool", *line.split(" "))
        assert done.stderr == ""
        return done.stdout.split()

    assert offers("") == commands()
    for command in commands():
        assert offers(f"{command} --") == [*options_of(command), "--help"]
    assert (offers("ro"), offers("--v"), offers("session d")) == (["rotate"], ["--version"], ["download", "delete"])
    assert (offers("audit v"), offers("audit verify --k"), offers("audit --k")) == (["verify"], ["--key-file"], [])
    assert (offers("run --json reply.md --ti"), offers("session open --st")) == (["--timeout"], ["--stateful"])
    assert offers("run ") == offers("session --config ") == offers("nonsense --j") == []


@pytest.fixture
def compose(docker, tmp_path):
    """A copy of the shipped deployment, on an image, a port and a project of its own."""
    folder, image = tmp_path / "compose", f"localhost/sandpool-test-daemon:{SUITE}"
    shutil.copytree(ROOT / "config/compose", folder, ignore=shutil.ignore_patterns(".env"))
    with open(folder / "etc/sandpool.yaml", "a") as config:
        config.write(f"engine: {{pull: never}}\nprofiles: {{default: {{image: '{BUSYBOX}', pool: {{min: 1}}}}}}\n")
    env = os.environ | {
        "COMPOSE_PROJECT_NAME": f"sandpool-test-{SUITE}",
        "DOCKER_GID": str(os.stat(docker.socket).st_gid),
        "DOCKER_SOCKET": docker.socket,
        "SANDPOOL_DAEMON_IMAGE": image,
        "SANDPOOL_PORT": str(free_port()),
        "SANDPOOL_TOKEN": call(BUILD / "sandpool", "token").stdout.strip(),
    }
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

    def run(*args, check=True, **changes):
        return call(*program, *args, check=check, cwd=folder, env=env | changes)

    # Busybox has no libc, so this also shows that the program needs nothing of its base.
    make("daemon-image", f"DAEMON_IMAGE={image}", f"BASE={BUSYBOX}", "ENGINE=docker")
    yield run, env
    run("down", "--volumes")
    docker.cli("rmi", image)


def test_the_compose_deployment_runs_a_reply(compose, once, docker):
    run, env = compose
    port = env["SANDPOOL_PORT"]
    assert "SANDPOOL_TOKEN" in run("config", check=False, SANDPOOL_TOKEN="").stderr

    def status_of(route):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=PATIENCE)) as client:
            with contextlib.suppress(ConnectionError):
                client.request("GET", route)
                return client.getresponse().status
            return None

    run("up", "--detach")
    wait_for(lambda: status_of("/readyz") == 200, "the deployment")
    assert status_of("/v1/status") == 401
    once.env |= {"SANDPOOL_URL": f"http://127.0.0.1:{port}", "SANDPOOL_TOKEN": env["SANDPOOL_TOKEN"]}
    result = once.run(REPLY)
    assert succeeded(result) == "42\n"

    container = run("ps", "-q").stdout.strip()
    (seen,) = json.loads(docker.cli("inspect", container))
    host = seen["HostConfig"]
    assert host["PortBindings"] == {"8750/tcp": [{"HostIp": "127.0.0.1", "HostPort": port}]}
    assert (host["ReadonlyRootfs"], host["CapDrop"], seen["Config"]["User"]) == (True, ["ALL"], "10002:10002")
    assert {mount["Destination"]: mount["Type"] for mount in seen["Mounts"]}["/var/lib/sandpool"] == "volume"
    assert "default" in docker.cli("exec", container, *seen["Config"]["Healthcheck"]["Test"][1:])
    assert result["id"] in docker.cli("exec", container, "/usr/local/bin/sandpool", "audit", "--json")

    run("down")
    assert docker.own_containers() == []
