"""A session's shortcuts change no result: the bash or Node that waits for its block, notices in place of a walk, and
searches that are made only once."""

import random

import pytest
from daemon import serving
from harness import BUSYBOX, SUITE, paths, succeeded, untimed, wait_for
from streams import Workspace


@pytest.fixture(scope="module")
def daemon(docker):
    with serving(docker.socket, pool={"min": 1}, python={"preload": []}) as running:
        yield running


@pytest.fixture
def client(daemon):
    return daemon.client()


@pytest.fixture
def session(client):
    opened = client.open()
    yield opened
    client.end(opened)


SCRIPTS = [
    'echo "$_|$0|$#|$-|$?|$SHLVL|$PPID|$BASH_SOURCE|$LINENO|${REPLY-unset}"',
    "env | sort; compgen -v; shopt; set -o; trap; hash; umask; ulimit -a",
    "ls /proc/$$/fd; readlink /proc/$$/fd/0; grep -E 'Sig(Blk|Ign)' /proc/self/status; cat /proc/$$/oom_score_adj",
    "missing-command; echo 'é' | wc -m; exit 7",
    "if then",
    "kill -TERM $$",
    "read line || echo no stdin",
]


def test_a_waiting_bash_is_like_a_new_one(client, session):
    client.run("true", "bash", session)
    assert succeeded(client.run("grep -c BASH_ENV /proc/$$/environ", "bash", session)) == "1\n"
    for script in SCRIPTS:
        waited, new = (untimed(client.run(script, "bash", each)["blocks"]) for each in (session, None))
        assert waited == new
    assert succeeded(client.run("cat", "bash", session, stdin="typed")) == "typed"


NODE_SCRIPTS = [
    'const written = require("fs").writeSync(1, "x".repeat(3e5)); console.error(written)',
    'new (require("worker_threads").Worker)("console.log(42, process.execArgv)", {eval: true})',
    "console.log(process.argv, process.execArgv, process.env, require.main === module, Object.keys(require.cache))",
    "console.log(Object.keys(globalThis), module.paths, module.parent, process.cwd(), process.umask(), process.ppid)",
    "console.log(require('fs').readFileSync(0).length, process.stdout.isTTY, process.stdout.bytesWritten)",
    "if (process.send) process.send('child', () => process.disconnect());"
    "else require('child_process').fork(__filename).on('message', console.log)",
    "import path from 'path'; console.log(await path.basename(import.meta.url))",
    "console.error('é'); process.exitCode = 7",
    "null.x",
    "if (",
    "Promise.reject(new Error('late'))",
    "process.kill(process.pid)",
]


def test_a_waiting_node_is_like_a_new_one(client, session):
    for script in NODE_SCRIPTS:
        client.run("import 'fs'" if script.startswith("import") else "1", "javascript", session)
        waited, new = (untimed(client.run(script, "javascript", each)["blocks"]) for each in (session, None))
        assert waited == new
    client.run("1", "javascript", session)
    assert "wait.js" in succeeded(
        client.run(
            "console.log(fs.readFileSync('/proc/self/cmdline', 'utf8'))".replace("fs.", "require('fs')."), "js", session
        )
    )


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_block_may_signal_the_waiting_bash(client, session, signal):
    others = f'for p in /proc/[0-9]*; do [ "$(< $p/comm)" = bash -a $p != /proc/$$ ] && kill -{signal} ${{p#*c/}}; done'
    for _ in range(3):
        assert succeeded(client.run(f"sleep 0.1; {others}; echo ran", "bash", session)) == "ran\n"
    assert client.run("sleep 60", "bash", session, timeout=0.1)["status"] == "timeout"
    assert succeeded(client.run("echo ran", "bash", session)) == "ran\n"


def test_the_waiting_bash_ends_with_its_session(docker):
    with serving(docker.socket, pool={"min": 1, "max": 1}, python={"preload": []}) as daemon:
        client = daemon.client()
        session = client.open()
        sandboxes = client.sandboxes()
        client.run("true", "bash", session), client.run("true", "bash", session)
        client.end(session)
        assert "bash" not in succeeded(client.run("cat /proc/[0-9]*/comm", "sh"))
        assert client.sandboxes() == sandboxes


def test_a_program_that_only_calls_itself_bash_runs_each_block_once(docker, tmp_path):
    image = f"localhost/sandpool-test-no-bash:{SUITE}"
    recipe = f"FROM {BUSYBOX}\nRUN printf '#!/bin/sh\\nsleep 0.1; exec sh \"$@\"' >/bin/bash && chmod +x /bin/bash"
    docker.cli("build", "--network=none", "-t", image, "-", stdin=recipe.encode())
    try:
        with serving(docker.socket, image=image, pool={"min": 0}) as daemon:
            client = daemon.client()
            session = client.open()
            counts = [client.run("echo >>runs; sleep 0.2; wc -l <runs", "bash", session)["output"] for _ in range(3)]
            assert counts == ["1\n", "2\n", "3\n"]
    finally:
        docker.cli("rmi", image)


EDITS = [
    "true",
    "cat {a}",
    "echo {n} >{a}",
    "echo {n} >>{a}",
    "cp -p {a} {b}",
    "mv {a} {b}",
    "rm {a}",
    "ln -f {a} {b}",
    "ln {a} second; echo {n} >>second; rm second",
    "ln {a} .sandpool-block.x; echo {n} >>.sandpool-block.x; rm .sandpool-block.x",
    "mkdir -p d/e; echo {n} >d/e/z",
    "mv d/e d/f; rm -r d/f",
    'python3 -c \'import mmap; f = open("{a}", "r+b"); mmap.mmap(f.fileno(), 0)[0] ^= 1\'',
]


def test_a_large_workspace_reports_every_change(client, session):
    chance = random.Random(3)
    names = ["x", "y", "d/x", "d/e/z"]
    known = {file["path"]: file["sha256"] for file in client.run("mkdir d; touch {1..200}", "bash", session)["files"]}
    for n in range(250):
        edit = chance.choice(EDITS).format(a=chance.choice(names), b=chance.choice(names), n=n)
        result = client.run(
            f"{{ {edit}; }} &>/dev/null; find . -type f ! -name '.*' | xargs sha256sum", "bash", session
        )
        known |= {file["path"]: file["sha256"] for file in result["files"]}
        truth = {line[68:]: line[:64] for line in succeeded(result).splitlines()}
        assert truth.items() <= known.items(), edit
        assert set(paths(result)) <= set(names if edit not in EDITS[:1] and edit[:3] != "cat" else []), edit


def test_a_large_workspace_reports_what_a_background_process_maps(client, session):
    client.run("touch {1..200}; echo 1 >x", "bash", session)
    code = "f = open('x', 'r+b'); print(flush=True); open('/tmp/go').read(); mmap.mmap(f.fileno(), 0)[0] = 50"
    script = f'mkfifo /tmp/go; (python3 -c "import mmap, time; {code}; time.sleep(600)" &) | head -1'
    for each in (script, "true", "true"):
        assert paths(client.run(each, "bash", session)) == []
    at_once = paths(client.run("(sleep 0.2; : >/tmp/go) &", "bash", session))
    assert wait_for(lambda: at_once or paths(client.run("true", "bash", session)), "the change") == ["x"]


def test_a_remembered_program_is_the_one_that_a_search_finds(daemon):
    with Workspace(daemon) as own:
        path = succeeded(own.run("echo $PATH")).strip()
        for argv in (["python3", "-c", "import sys; print(sys.executable)"], ["sh", "-c", "echo $0"], ["pip", "-V"]):
            searched = own.events("/processes", {"argv": argv, "env": {"PATH": path}}).rest()
            assert [own.events("/processes", {"argv": argv}).rest() for _ in range(2)] == [searched] * 2
        own.run("printf '#!/bin/sh\\necho mine' >sh; chmod +x sh")
        assert own.events("/processes", {"argv": ["sh"], "env": {"PATH": f"/workspace:{path}"}}).rest()[0] == b"mine\n"


def test_what_appears_later_in_a_writable_folder_of_a_search_is_found(docker):
    env = {"PATH": "/tmp:/opt/venv/bin:/usr/bin", "PYTHONPATH": "/tmp"}
    with serving(docker.socket, pool={"min": 1}, python={"preload": []}, env=env) as daemon, Workspace(daemon) as own:
        assert own.events("/processes", {"argv": ["true"]}).rest()[0] == b""
        own.run("cd /tmp; printf '#!/bin/sh\\necho mine' >true; chmod +x true; echo 'print(1)' >usercustomize.py")
        assert own.events("/processes", {"argv": ["true"]}).rest()[0] == b"mine\n"
        assert succeeded(own.run("print(2)", "python")) == "1\n2\n"
