"""Offloading to the Lambda function's own image, which runs under AWS's runtime emulator in a container."""

import base64
import contextlib
import datetime
import hashlib
import http.client
import json
import os
import random
import subprocess
import tempfile
import threading

import contract
import pytest
import yaml
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from daemon import Daemon
from harness import BUILD, BUSYBOX, EXECUTOR, PATIENCE, PROGRAM, ROOT, SUITE, fenced, records, wait_for
from providers import BUILT, HANG_UP, check_grading, gateway, mcp, refusal
from test_tenants import tenants

IMAGE = f"localhost/sandpool-test-lambda:{SUITE}"
KEYS = {"AWS_ACCESS_KEY_ID": "AKIDDAEMON", "AWS_SECRET_ACCESS_KEY": "daemon/secret+key"}
FUNCTIONS_KEYS = {"AWS_ACCESS_KEY_ID": "ASIAROLE", "AWS_SECRET_ACCESS_KEY": "of-the-role", "AWS_SESSION_TOKEN": "too"}


@pytest.fixture(scope="module")
def image(docker):
    env = os.environ | {"BUILD": str(BUILD), "BASE": BUSYBOX}
    subprocess.run([ROOT / "images/make-lambda", IMAGE, "docker"], env=env, check=True, timeout=5 * PATIENCE)
    yield IMAGE
    docker.cli("rmi", IMAGE)


@contextlib.contextmanager
def instance(docker, image, *options, **variables):
    """As on Lambda, the root is read-only, and the emulator and the runtime have one user. Gives what invokes it."""
    variables = FUNCTIONS_KEYS | {"AWS_LAMBDA_FUNCTION_TIMEOUT": "60"} | variables
    name = f"sandpool-test-lambda-{random.getrandbits(48):x}"
    docker.cli(
        *("run", "--detach", "--name", name, "--read-only", "--tmpfs", "/tmp:exec"),
        *("--publish", "127.0.0.1::8080", "--volume", f"{BUILD}/tools/aws-lambda-rie:/emulator:ro", *options),
        *(f"--env={key}={value}" for key, value in variables.items()),
        *("--entrypoint", "/emulator", image, "/usr/local/bin/sandpool", "lambda"),
    )
    port = int(subprocess.check_output(["docker", "port", name, "8080"], text=True).rpartition(":")[2])

    def call(method, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
            connection.request(method, "/2015-03-31/functions/function/invocations", body)
            response = connection.getresponse()
            return response.status, response.read()

    def answers():
        with contextlib.suppress(OSError):
            return call("GET")

    try:
        wait_for(answers, "the emulator")
        yield lambda request: call("POST", request.body)
    finally:
        docker.cli("rm", "--force", name)


@pytest.fixture(scope="module")
def function(docker, image, tmp_path_factory):
    """What the image adds to its base, on the executor image. To build on that large one can take minutes."""
    folder, mounts = tmp_path_factory.mktemp("function"), ["--user", "10003:10003"]
    container = docker.cli("create", image).strip()
    for index, path in enumerate(("/.sandpool", "/opt/sandpool", "/usr/local/bin/sandpool")):
        docker.cli("cp", f"{container}:{path}", f"{folder}/{index}")
        mounts += ["--volume", f"{folder}/{index}:{path}:ro"]
    docker.cli("rm", container)
    with instance(docker, EXECUTOR, *mounts) as invoke:
        yield invoke


@pytest.fixture
def aws(function):
    with gateway(function) as server:
        yield server


@pytest.fixture
def start(aws):
    with contextlib.ExitStack() as stack:

        def start(variables=KEYS, offload=None, sections=None, **profile):
            daemon = Daemon("/nowhere", stack.enter_context(tempfile.TemporaryDirectory()), observer=contract.check)
            daemon.env |= variables
            usual = {"provider": "lambda", "trust_provider": True, "function": "sandpool", "region": "eu-west-1"}
            offload = usual | {"endpoint": aws.url, "identity_endpoint": aws.url} | (offload or {})
            daemon.configure(sections={"engine": {"backend": "none"}} | (sections or {}), offload=offload, **profile)
            return stack.enter_context(daemon.running())

        yield start


def test_a_run_there_gives_what_it_gives_here(start, serve):
    profile = {"env": {"OF_PROFILE": "p"}, "limits": {"output": "4k"}, "sections": {"languages": BUILT}}
    there, here = start(**profile), serve(image=None, pool={"min": 0}, python={"preload": []}, **profile)
    data = random.Random(1).randbytes(1 << 20)
    files = [{"path": "in/data", "base64": base64.b64encode(data).decode()}]
    first = "mkdir -p empty d; echo 'echo ran' >d/x; chmod +x d/x; ln -s d/x link; touch gone; mv in/data moved"
    bodies = [
        {"markdown": fenced(("python", "print(input()[::-1], 'é')"), ("bash", "echo $OF_PROFILE $X")), "stdin": "ab\n"},
        {"markdown": fenced(("sh", "echo $X; basename $PWD; cp data ../copy")), "env": {"X": "'$y"}, "cwd": "in"},
        {"markdown": fenced(("sh", first), ("sh", "./link; rm gone; ls"), ("js", "console.log(1)"))},
        {"markdown": fenced(("built", "echo built >out; exit 3"))},
        {"markdown": fenced(("python", "import pandas; print('é' * 50_000, end='!')"))},
        {"markdown": fenced(("sh", "echo before >&2; setsid sleep 100 & sleep 100")), "timeout": 2},
        {"markdown": fenced(("python", "eval('__builtins__')"))},
    ]

    def essence(daemon, body):
        result = daemon.client().call("POST", "/v1/run", body | {"files": files}).json()
        assert "files" in result, result
        keys = ("status", "exit_code", "stdout", "stderr", "stdout_bytes", "truncated", "violations")
        made = [(each["path"], each["sha256"]) for each in result["files"]]
        return result["status"], made, [[block[key] for key in keys] for block in result["blocks"]]

    results = [essence(there, body) for body in bodies]
    assert results == [essence(here, body) for body in bodies]
    assert [each[0] for each in results] == ["ok", "ok", "ok", "failed", "ok", "timeout", "rejected"]
    assert results[1][1] == [("copy", hashlib.sha256(data).hexdigest())]
    assert {(each["provider"], each["image"]) for each in records(there.audit_log, event="run")} == {
        ("lambda", "sandpool")
    }


LOOK_AROUND = """
import glob, os, socket
for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/mem"):
    try:
        if path.split("/")[2] != str(os.getpid()) or path.endswith("environ"):
            with open(path, "rb") as file:
                if path.endswith("mem") or b"AWS_" in file.read():
                    print("read", path)
    except OSError:
        pass
try:
    socket.create_connection(("127.0.0.1", 9001))
    print("reached the runtime API")
except OSError:
    pass
os.symlink("/proc/1/environ", "link")
os.symlink("/proc/1", "/tmp/.sandpool-build")
"""


def test_the_code_reaches_neither_the_credentials_nor_the_runtime_api(start, aws):
    replies = []
    invoke, aws.answer = aws.answer, lambda request: replies.append(invoke(request)) or replies[-1]
    blocks = [
        ("python", LOOK_AROUND),
        ("sh", "cat link /tmp/.sandpool-build/environ 2>/dev/null; kill -9 -1; echo end"),
    ]
    result = start().client().call("POST", "/v1/run", {"markdown": fenced(*blocks)}).json()
    assert (result["output"], result["files"]) == ("end\n", [])
    assert not any(b"of-the-role" in base64.b64decode(json.loads(body)) for _, body in replies)


def test_an_instance_is_scrubbed_between_invocations(start):
    client = start().client()
    leave = """
        mkdir -p /tmp/a/b ~/c && touch /tmp/a/b/f /dev/shm/f left && chmod 0 /tmp/a/b /tmp/a
        ipcmk -M 4096; setsid sleep 1000 &
        (while :; do sleep 0.01; touch /tmp/again; done) &
        cut -d' ' -f4 /proc/$PPID/stat
    """
    look = "ls -A /dev/shm . ; ls /tmp; tail -n +2 /proc/sysvipc/shm; "
    look += "cat /proc/[0-9]*/comm | grep -c '^sleep'; cut -d' ' -f4 /proc/$PPID/stat"
    runtime = client.run(leave, "sh")["blocks"][0]["stdout"].split()[-1]
    seen = client.run(look, "sh")["output"].split()
    assert seen == [".:", ".sandpool-block.sh", "/dev/shm:", "home", "workspace", "0", runtime]


def test_a_function_that_cannot_prove_its_walls_refuses(start, aws, docker, image, tmp_path):
    """Without Landlock, nothing keeps the code from the emulator's environment, which has the same user."""
    missing = {"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}
    (tmp_path / "seccomp.json").write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [missing]}))
    client = start().client()
    for options, words in (
        (["--security-opt", f"seccomp={tmp_path}/seccomp.json"], "credentials in /proc/1/environ"),
        (["--user", "0"], "non-root user"),
    ):
        with instance(docker, image, *options) as aws.answer:
            refusal(client.try_run("true", "sh"), 503, "wall_missing", words)


def test_each_tenant_has_its_own_function(start, aws, docker, image):
    daemon = start(sections=tenants(a={}, b={}, **{"c.d": {}}))
    with instance(docker, image, SANDPOOL_TENANT="a") as aws.answer:
        assert daemon.client("a").run("echo 1", "sh")["output"] == "1\n"
        refusal(daemon.client("b").try_run("true", "sh"), 503, "provider_unavailable", "another tenant")
    refusal(daemon.client("c.d").try_run("true", "sh"), 503, "provider_unavailable", "sandpool-c.d")
    assert [each.path.split("/")[3] for each in aws.requests] == ["sandpool-a", "sandpool-b"]


def test_lambdas_limits_have_their_own_errors(start, aws):
    client = start().client()
    refusal(client.call("POST", "/v1/sessions", {}), 400, "provider_unsupported", "keeps nothing")
    refusal(client.try_run("true", "sh", files=[{"path": "f", "base64": "AAAA" * (2 << 20)}]), 413, "provider_limit")
    refusal(client.try_run("true", "sh", stdin="x" * (5 << 20)), 413, "provider_limit", "4.5 MiB")
    assert aws.requests == []
    refusal(client.try_run("true", "sh", timeout=100), 413, "provider_limit", "raise the function's")
    full = "yes | head -c 9000000; yes | head -c 9000000 >&2; for i in 1 2 3; do head -c 1200000 /dev/zero >$i; done"
    result = client.run(full, "sh")
    assert (len(result["files"]), result["files_omitted"], result["blocks"][0]["stdout_bytes"]) == (2, 1, 9000000)
    assert "Lambda's reply" in result["error"]
    two = client.call("POST", "/v1/run", {"markdown": fenced(("sh", "head -c 5000000 /dev/zero >f"), ("sh", "wc f"))})
    assert [block["status"] for block in two.json()["blocks"]] == ["ok", "error"]


def test_throttling_is_named_and_a_run_that_may_have_started_is_not_sent_again(start, aws):
    client = start().client()
    aws.fault = lambda request: (429, {"Type": "User", "message": "Rate Exceeded."})
    refusal(client.try_run("true", "sh"), 429, "provider_throttled", "Rate Exceeded.")
    aws.fault = lambda request: (404, {"Message": "Function not found"})
    refusal(client.try_run("true", "sh"), 503, "provider_unavailable", "Function not found")
    for fault in (HANG_UP, (500, b""), (200, {"errorMessage": "Task timed out"}), (200, b'"bm8="')):
        aws.requests.clear()
        aws.fault = lambda request, fault=fault: fault
        assert "not sent again" in client.run("true", "sh")["error"]
        assert len(aws.requests) == 1
    refusal(start(offload={"endpoint": "http://127.0.0.1:9"}).client().try_run("1"), 503, "provider_unavailable")


def test_a_cancelled_block_keeps_its_place_while_lambda_may_run_it(start, aws):
    daemon = start(sections={"server": {"queue_timeout": "200ms"}}, pool={"max": 1})
    client, released = daemon.client(), threading.Event()

    def give_up(timeout):
        aws.requests.clear()
        aws.fault = lambda request: released.wait(PATIENCE) and HANG_UP
        ended = len(records(daemon.audit_log, status="cancelled"))
        with contextlib.closing(daemon.client()) as leaving:
            body = json.dumps({"markdown": fenced(("sh", "true")), "timeout": timeout})
            leaving.request("POST", "/v1/run", body, {"Content-Type": "application/json"})
            wait_for(lambda: aws.requests, "the invocation")
        wait_for(lambda: len(records(daemon.audit_log, status="cancelled")) > ended, "the cancel")
        aws.fault = lambda request: (429, b"")

    give_up(2)
    wait_for(lambda: client.try_run("true", "sh").json()["code"] == "provider_throttled", "the block's timeout")
    # The daemon's stop does not wait for this one.
    give_up(300)
    refusal(client.try_run("true", "sh"), 429, "busy")
    released.set()


def check_signature(request, *keys):
    """botocore signs the same headers, and the least that Lambda wants must be among them."""
    given = request.headers["Authorization"]
    signed = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert {"host", "x-amz-date"} | ({"x-amz-security-token"} if keys[2:] else set()) <= set(signed)
    assert all(name in request.headers for name in signed)
    assert request.headers["X-Amz-Security-Token"] == (keys[2] if keys[2:] else None)
    url = f"http://{request.headers['Host']}{request.target}"
    own = AWSRequest("POST", url, {name: request.headers[name] for name in signed}, request.body)
    own.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(*keys), "lambda", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(own, signer.canonical_request(own)), own)
    assert (
        given
        == f"AWS4-HMAC-SHA256 Credential={signer.scope(own)}, SignedHeaders={';'.join(signed)}, Signature={signature}"
    )


def test_every_source_of_keys_signs_as_botocore_does(start, aws, tmp_path):
    def last_request(client, **fields):
        assert client.run("true", "sh", **fields)["status"] == "ok"
        return aws.requests[-1]

    check_signature(last_request(start().client(), stdin="x" * (2 << 20)), *KEYS.values())
    check_signature(last_request(start(KEYS | {"AWS_SESSION_TOKEN": "a+/="}).client()), *KEYS.values(), "a+/=")

    sections = "\ufeff[default]\naws_access_key_id = D\naws_secret_access_key=d\n"
    sections += "[ci]\nAWS_ACCESS_KEY_ID=C\naws_secret_access_key = c\n"
    (tmp_path / "keys").write_bytes(sections.replace("\n", "\r\n").encode())
    shared = {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys")}
    check_signature(last_request(start(shared).client()), "D", "d")
    check_signature(last_request(start(shared | {"AWS_PROFILE": "ci"}).client()), "C", "c")
    check_signature(last_request(start(shared | KEYS, {"aws_profile": "ci"}).client()), "C", "c")
    refusal(start(shared, {"aws_profile": "cd"}).client().try_run("1"), 503, "provider_unavailable", "[cd]")

    end = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)).isoformat()
    elements = {"SessionToken": "w/t=", "SecretAccessKey": "w", "Expiration": end, "AccessKeyId": "W"}
    reply = "".join(f"<{name}>{text}</{name}>" for name, text in elements.items())
    aws.fault = lambda request: (200, f"<Credentials>{reply}</Credentials>".encode()) if request.path == "/" else None
    (tmp_path / "token").write_text("a.web+token\n")
    role = "arn:aws:iam::123456789012:role/daemon"
    client = start({"AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"), "AWS_ROLE_ARN": role}).client()
    for _ in range(2):
        check_signature(last_request(client), "W", "w", "w/t=")
    assert [each.form for each in aws.requests if each.path == "/"] == [
        {
            "Action": "AssumeRoleWithWebIdentity",
            "Version": "2011-06-15",
            "RoleArn": role,
            "RoleSessionName": "sandpool",
            "WebIdentityToken": "a.web+token",
        }
    ]


def test_the_runtime_starts_only_in_its_image(tmp_path):
    env = {"AWS_LAMBDA_RUNTIME_API": "127.0.0.1:9"}
    # In a /tmp of its own, in case the guard should ever fail.
    wrapper = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--tmpfs",
        "/tmp",
        "--tmpfs",
        "/dev/shm",
        "--ro-bind",
        PROGRAM,
        "/tmp/p",
    ]
    done = subprocess.run(
        [*wrapper, "/tmp/p", "lambda"],
        env=env | {"PATH": os.defpath, "ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, b"make lambda-image" in done.stderr) == (125, True), done.stderr


def test_the_templates_role_can_do_nothing():
    role, function = (
        each["Properties"]
        for each in yaml.safe_load((ROOT / "config/lambda/function.yaml").read_text())["Resources"].values()
    )
    assert set(role) == {"AssumeRolePolicyDocument", "Policies"}
    assert [policy["PolicyDocument"]["Statement"] for policy in role["Policies"]] == [
        [{"Effect": "Deny", "Action": "*", "Resource": "*"}]
    ]
    assert function["Role"] == {"Fn::GetAtt": ["Role", "Arn"]}


def test_grading_there(start):
    check_grading(start(sections={"languages": BUILT}).client())


def test_mcp_runs_python_as_a_script(start):
    client = start().client()
    assert [each["name"] for each in mcp(client, "tools/list")["tools"]] == ["run_code"]
    assert (
        mcp(client, "tools/call", name="run_code", arguments={"code": "print(2**10)"})["content"][0]["text"] == "1024\n"
    )
