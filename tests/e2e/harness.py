"""The engines, and the command under test."""

import contextlib
import io
import json
import os
import socket
import subprocess
import tarfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
SANITIZED = BUILD / "sandpool-sanitized"
EXECUTOR = "sandpool-executor:latest"

# For slower hosts, such as the guest of tests/rootless. Tests to which the engine makes no difference use the first.
PROGRAM = Path(os.environ.get("SANDPOOL_TEST_PROGRAM", SANITIZED))
PATIENCE = int(os.environ.get("SANDPOOL_TEST_PATIENCE", 120))
ENGINES = os.environ.get("SANDPOOL_TEST_ENGINES", "docker podman").split()

# Containers inherit their image's labels, so this tells the tests' own from anyone else's.
SUITE = uuid.uuid4().hex[:12]
OWN_LABEL = f"sandpool.test={SUITE}"
BUSYBOX = f"localhost/sandpool-test-busybox:{SUITE}"


def wait_for(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def listens(address):
    with socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX) as probe:
        return probe.connect_ex(address if isinstance(address, tuple) else str(address)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def background(argv, patience=PATIENCE, **options):
    """A process that must stop when it is told to. One that has to be killed, as after a deadlock, fails the test."""
    with subprocess.Popen(argv, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(patience)
            except subprocess.TimeoutExpired:
                raise AssertionError(f"{argv[0]} did not stop within {patience} s of SIGTERM") from None
            finally:
                process.kill()


def busybox_tar():
    """Busybox, the probe and a setuid copy of it, and a folder that anyone may write. No libc, /tmp or /etc."""
    packed = io.BytesIO()
    applets = subprocess.check_output([BUILD / "tools/busybox", "--list"], text=True).split()
    with tarfile.open(fileobj=packed, mode="w") as tar:

        def add(name, kind, mode, data=b"", target=""):
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.size, entry.linkname = kind, mode, len(data), target
            tar.addfile(entry, io.BytesIO(data))

        add("bin", tarfile.DIRTYPE, 0o755)
        add("open", tarfile.DIRTYPE, 0o777)
        add("bin/busybox", tarfile.REGTYPE, 0o755, (BUILD / "tools/busybox").read_bytes())
        add("bin/probe", tarfile.REGTYPE, 0o755, (BUILD / "probe").read_bytes())
        add("bin/setuid-probe", tarfile.REGTYPE, 0o4755, (BUILD / "probe").read_bytes())
        for applet in set(applets) - {"busybox"}:
            add(f"bin/{applet}", tarfile.SYMTYPE, 0o777, target="busybox")
    return packed.getvalue()


@dataclass
class Engine:
    name: str
    socket: str

    def cli(self, *args, check=True, stdin=None, **options):
        done = subprocess.run([self.name, *args], input=stdin, capture_output=True, timeout=PATIENCE, **options)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.decode()

    def import_busybox(self, tag, *changes):
        flags = [f"--change={change}" for change in (f"LABEL {OWN_LABEL}", "ENV PATH=/bin", *changes)]
        self.cli("import", *flags, "-", tag, stdin=busybox_tar())

    def own_containers(self):
        return self.cli("ps", "-aq", "--filter", f"label={OWN_LABEL}").split()

    def unwalled(self, script, *flags, image=BUSYBOX):
        """The control: the script in a container with none of our walls but, unless flags lift it, the network's."""
        network = [] if "--network=host" in flags else ["--network=none"]
        limits = ["--ulimit=nofile=4096", "--ulimit=nproc=4096"]
        return self.cli("run", "--rm", *network, *limits, *flags, image, "sh", "-c", script, check=False)


class Sandpool:
    def __init__(self, engine, folder):
        self.engine = engine
        self.folder = folder
        self.binary = PROGRAM
        self.env = {"PATH": os.environ["PATH"], "DOCKER_HOST": f"unix://{engine.socket}"}
        self.env["SANDPOOL_CONFIG"] = str(folder / "sandpool.yaml")
        self.env["SANDPOOL_STATE_DIR"] = str(folder / "state")
        self.audit_log = folder / "state/audit.jsonl"
        self.configure()

    def configure(self, engine=None, new_languages=None, audit=None, **profile):
        """Never pulls unless told to. JSON is YAML too."""
        config = {"engine": {"pull": "never"} | (engine or {}), "languages": new_languages, "audit": audit}
        config["profiles"] = {"default": profile}
        (self.folder / "sandpool.yaml").write_text(json.dumps(config))

    def argv(self, *args):
        return [str(part) for part in (self.binary, *args)]

    def raw(self, *args, stdin=b"", **options):
        done = subprocess.run(
            self.argv(*args),
            input=stdin,
            capture_output=True,
            env=self.env,
            cwd=self.folder,
            timeout=PATIENCE,
            **options,
        )
        assert b"Sanitizer" not in done.stderr, done.stderr.decode()
        assert b"runtime error:" not in done.stderr, done.stderr.decode()
        return done

    def run(self, text, *args):
        done = self.raw("run", "--json", *args, stdin=text if isinstance(text, bytes) else text.encode())
        result = json.loads(done.stdout)
        assert done.returncode == result["exit_code"]
        return result

    def python(self, code, *args):
        return self.run(code, "--lang", "python", *args)

    def bash(self, code, *args):
        return self.run(code, "--lang", "bash", *args)

    def sh(self, *blocks, flags=(), image=BUSYBOX):
        return self.run("".join(f"```sh\n{block}\n```\n" for block in blocks), "--image", image, *flags)

    @contextlib.contextmanager
    def started(self, script, *args, **options):
        """`sandpool run`, going on in the background."""
        (self.folder / "started.txt").write_text(script)
        argv = self.argv("run", "--lang", "sh", "--image", BUSYBOX, *args, "started.txt")
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        with background(argv, env=self.env, cwd=self.folder, **streams) as process:
            yield process


def fenced(*blocks):
    return "".join(f"```{language}\n{code}\n```\n" for language, code in blocks)


def stdout_of(result):
    return "".join(block["stdout"] for block in result["blocks"])


def stderr_of(result):
    return "".join(block["stderr"] for block in result["blocks"])


def statuses(result):
    return [block["status"] for block in result["blocks"]]


def verdicts(report):
    return [test["verdict"] for test in report["tests"]]


def untimed(blocks):
    figures = ("wall_ms", "cpu_ms", "peak_memory_bytes")
    return [{key: value for key, value in block.items() if key not in figures} for block in blocks]


def paths(result):
    return [file["path"] for file in result["files"]]


def succeeded(result):
    """The stdout of a run that must have gone well."""
    assert result["status"] == "ok", result
    return stdout_of(result)


def refused(result, *words):
    """Holds that sandpool itself failed, in these words, with no output from any code."""
    assert (result["status"], result["exit_code"], result["output"]) == ("error", 125, ""), result
    for word in words:
        assert word in result["error"]


def records(path, **wanted):
    """Those of an audit log's records that have these values. A line that is still being written is left out."""
    every = map(json.loads, path.read_bytes().split(b"\n")[:-1])
    return [record for record in every if wanted.items() <= record.items()]


# A language with a build step that needs no compiler. The first line of a program can make its build do something.
SCRIPTED = {
    "build": ["sh", "-c", 'head -n 1 "$0" | sed -n "s/^#build //p" | sh && cp "$0" {build}/main', "{source}"],
    "command": ["sh", "{build}/main"],
}
