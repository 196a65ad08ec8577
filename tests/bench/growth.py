"""Measures each parser and checker on a large input and on ten times that. `make bench-growth` runs it.

The figures are the CPU time and the added peak memory of a fresh sandpool process, each the least of three tries.
"""

import base64
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from daemon import serving
from harness import BUILD

ENGINE = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
SANDPOOL = BUILD / "sandpool"
MOST_TIME, MOST_MEMORY, TRIES = 15, 20, 3
PATTERNS = {"patterns": {f"p{n}": {"pattern": rf"\bsecret{n}\s*="} for n in range(10)}}


def cpu_seconds(pid):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def peak_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def request(route, make, headers=None, **config):
    """The daemon has served a small one before, so that only what grows is left."""

    def measure(count):
        with serving(ENGINE, SANDPOOL, pool={"min": 0, "max": 1}, python={"preload": []}, **config) as daemon:
            client, pid = daemon.client(), daemon.process.pid
            for each in 1, count:
                body = make(each)
                body = body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()
                Path(f"/proc/{pid}/clear_refs").write_text("5")
                seconds, held = cpu_seconds(pid), peak_bytes(pid)
                answer = client.call("POST", route, body, **headers or {})
                assert (answer.status, b'"unchecked"' in answer.body) == (200, False), answer.body[:1000]
            return len(body), cpu_seconds(pid) - seconds, peak_bytes(pid) - held

    return measure


def reply(line):
    return request("/v1/check", lambda count: {"markdown": line * count + "\n```sh\necho\n```\n"})


def block(language, line, first="", **config):
    def make(count):
        return {
            "blocks": [{"language": language, "code": first + "".join(line.replace("@", str(n)) for n in range(count))}]
        }

    return request("/v1/check", make, **config)


def files(count):
    content = base64.b64encode(bytes(1000)).decode()
    given = [{"path": f"d{n % 100}/f{n}", "base64": content} for n in range(count)]
    return {"blocks": [{"language": "sh", "code": "true"}], "files": given}


def form(count):
    head = b'--edge\r\nContent-Disposition: form-data; name=file; filename="f"\r\n\r\n'
    return head + b"\r\n--edg" * count + b"\r\n--edge--\r\n"


def command(write, *args):
    """Less what the same command takes for a small file."""

    def once(count):
        with tempfile.TemporaryDirectory() as folder:
            path, usage = Path(folder, "input"), Path(folder, "usage")
            write(path, count)
            argv = ["/usr/bin/time", "-f", "%M", "-o", usage, SANDPOOL, *args, path]
            env = {"HOME": folder}
            with subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
                _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            return path.stat().st_size, used.ru_utime + used.ru_stime, int(usage.read_text()) << 10

    def measure(count):
        _, base_seconds, base_bytes = map(min, zip(*(once(1) for _ in range(TRIES)), strict=True))
        size, seconds, peak = once(count)
        return size, seconds - base_seconds, peak - base_bytes

    return measure


def config_file(path, count):
    hosts = "".join(f"      - host{n}.packages.example.com:443\n" for n in range(250))
    path.write_text("profiles:\n" + "".join(f"  p{n}:\n    egress:\n{hosts}" for n in range(count)))


def audit_log(path, count):
    """A daemon writes it, since only a true chain verifies."""
    with serving(ENGINE, SANDPOOL, pool={"min": 0}, sections={"audit": {"path": str(path)}}) as daemon:
        client = daemon.client()
        for _ in range(count):
            assert client.run("rm -rf /", "sh")["status"] == "rejected"


UPLOAD = "/azure/files?identifier=growth&api-version=2024-10-02-preview"
# Each with the count that makes its large input.
INPUTS = {
    "Markdown, one-letter paragraphs": (reply("a\n\n"), 90_000),
    "Markdown, nested lists and quotes": (reply("- > - a\n"), 20_000),
    "Markdown, brackets and stars": (reply("[*_`<"), 200_000),
    "JSON, one long text": (block("js", '"é\\\n'), 120_000),
    "JSON, many files": (request("/v1/check", files), 1_000),
    "multipart form": (request(UPLOAD, form, {"Content-Type": "multipart/form-data; boundary=edge"}), 800_000),
    "JavaScript, nested functions": (block("js", "f(async x => `${"), 80_000),
    "shell, ordinary lines": (block("bash", 'grep -c "$word" data/part-@.txt >>counts\n'), 10_000),
    "shell, one-letter commands": (block("bash", "a;"), 45_000),
    "shell, one long pipe": (block("bash", "cat|"), 45_000),
    "shell, sh -c on each line": (block("bash", "sh -c 'echo @'\n"), 10_000),
    "Python, os.path.join and an eval": (block("python", "os.path.join('a', 'b@')\n", "import os\neval('1')\n"), 4_000),
    "Python, os.system on each line": (block("python", "os.system('ls @')\n", "import os\n"), 4_000),
    "ten patterns": (block("js", "let secret = @\n", policy=PATTERNS), 60_000),
    "YAML config": (command(config_file, "mcp", "--config"), 10),
    "audit log, verified": (command(audit_log, "audit", "verify"), 3_000),
    "audit log, searched": (command(audit_log, "audit", "--status", "rejected"), 3_000),
}


def main(words):
    print(f"{'':43}{'input, MB':>14}{'CPU, ms':>16}{'times':>7}{'memory / input':>16}")
    for name, (measure, count) in INPUTS.items():
        if words in name:
            small, large = ([*map(min, zip(*(measure(count * n) for _ in range(TRIES)), strict=True))] for n in (1, 10))
            times, memory = large[1] / small[1], [max(peak, 0) / size for size, _, peak in (small, large)]
            print(
                f"{'met   ' if times <= MOST_TIME and max(memory) <= MOST_MEMORY else 'MISSED'} {name:36}"
                f"{small[0] / 1e6:7.2f}{large[0] / 1e6:7.2f}{small[1] * 1e3:8.1f}{large[1] * 1e3:8.1f}{times:7.1f}"
                f"{memory[0]:8.1f}{memory[1]:8.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
