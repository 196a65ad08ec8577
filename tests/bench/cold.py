"""Measures a cold `sandpool run` beside `docker run --rm` with the same walls. `make bench` runs it."""

import os
import shlex
import statistics
import subprocess
import time

ROUNDS = 30
IMAGE = "sandpool-executor:latest"
SANDPOOL = ["build/sandpool", "run", "--config", "/dev/null", "--image", IMAGE, "--lang", "python"]
DOCKER = shlex.split(
    "docker run --rm --interactive --read-only --cap-drop ALL --security-opt no-new-privileges --user 10001:10001"
    " --network none --log-driver none --memory 512m --memory-swap 512m --cpus 1 --pids-limit 64 --shm-size 32m"
    " --ulimit nofile=1024 --ulimit core=0 --tmpfs /workspace:exec,nosuid,nodev,size=128m,uid=10001"
    f" --tmpfs /tmp:exec,nosuid,nodev,size=64m,uid=10001 {IMAGE} python3 -u -"
)
SMALL = b"print(2**10)"
FLOOD = b"import sys\nfor _ in range(100): sys.stdout.write('123456789\\n' * 100_000)"


def milliseconds(argv):
    start = time.perf_counter()
    output = subprocess.run(argv, input=SMALL, capture_output=True, check=True).stdout
    assert output == b"1024\n"
    return (time.perf_counter() - start) * 1000


def peak_mib(code, *flags):
    argv = ["/usr/bin/time", "-f", "%M", *SANDPOOL, *flags]
    return (
        int(subprocess.run(argv, input=code, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr)
        / 1024
    )


def seconds_to_clean_up():
    with subprocess.Popen(SANDPOOL, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        listing = ["docker", "ps", "-aq", "--filter", "label=sandpool.instance"]
        before = set(subprocess.check_output(listing).split())
        process.stdin.write(b"import time; print(); time.sleep(25)")
        process.stdin.close()
        process.stdout.readline()
        own = set(subprocess.check_output(listing).split()) - before
        process.kill()
    start = time.perf_counter()
    while own & set(subprocess.check_output(listing).split()) and time.perf_counter() - start < 30:
        time.sleep(0.02)
    return time.perf_counter() - start


def main():
    milliseconds(SANDPOOL), milliseconds(DOCKER)
    pairs = [(milliseconds(SANDPOOL), milliseconds(DOCKER)) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"{os.cpu_count()} cores; medians of {ROUNDS} alternating runs of print(2**10)")
    print(f"sandpool run {ours:.0f} ms, docker run --rm {theirs:.0f} ms, ratio {ours / theirs:.2f}")
    for flags in ([], ["--json"]):
        small, flood = peak_mib(SMALL, *flags), peak_mib(FLOOD, *flags)
        print(f"peak memory {flags}: {small:.1f} MiB for one line, {flood:.1f} MiB for 100 MB of output")
    print(f"container gone after kill -9: at worst {max(seconds_to_clean_up() for _ in range(5)):.2f} s in 5 runs")


if __name__ == "__main__":
    main()
