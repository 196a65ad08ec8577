"""The proxy, with real clients in the sandbox and servers of the tests' own on loopback."""

import hashlib
import http.server
import random
import socket
import ssl
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from daemon import serving
from harness import PATIENCE, ROOT, records, refused, stdout_of, succeeded
from packages import package_index, web_server

HOST = "127.0.0.2"
LARGE = random.Random(1).randbytes(24 << 20)


class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        shown = f"{self.server.server_address[1]} {self.path} {self.headers['Host']} {self.headers['Proxy-Connection']}"
        self.answer(LARGE if self.path == "/large" else shown.encode())

    def do_POST(self):
        self.answer(hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"]))).hexdigest().encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def world(docker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("egress")
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    request += ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*request, "-keyout", "key", "-out", "cert"], cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert", folder / "key")
    with (
        web_server(Echo, HOST) as first,
        web_server(Echo, HOST) as second,
        web_server(Echo, tls=tls) as secure,
        package_index(folder / "index", HOST) as index,
        socket.create_server(("127.0.0.1", 0)) as unlisted,
        socket.socket() as closed,
        socket.create_server((HOST, 0)) as raw,
    ):
        closed.bind((HOST, 0))
        unlisted.setblocking(False)
        ports = {"first": first, "second": second, "secure": secure, "raw": raw.getsockname()[1]}
        raw.settimeout(PATIENCE)
        ports |= {"unlisted": unlisted.getsockname()[1], "closed": closed.getsockname()[1]}
        egress = [f"{HOST}:{ports[name]}" for name in ("first", "second", "closed", "raw")]
        egress += [f"LocalHost:{secure}", f"127.0.0.0/30:{secure}", f"localhost:{ports['unlisted']}"]
        example = yaml.safe_load((ROOT / "config/pip-profile.yaml").read_text())["profiles"]["pip"]
        example["egress"] = index
        example["env"] |= {"PIP_INDEX_URL": f"http://{index}/simple", "PIP_TRUSTED_HOST": HOST}
        example["python"] = quick = {"preload": []}
        env = {name: str(port) for name, port in ports.items()} | {"CERT": (folder / "cert").read_text()}
        with serving(docker.socket, egress=egress, env=env, python=quick, others={"pip": example}) as daemon:
            daemon.ports, daemon.raw = ports, raw
            yield daemon
        with pytest.raises(BlockingIOError):
            unlisted.accept()


def connections(world, result, event="connection"):
    return records(world.audit_log, event=event, id=result["id"])


def test_curl_and_requests_need_no_settings(world):
    first, second, secure = (world.ports[name] for name in ("first", "second", "secure"))
    script = f"""echo "$CERT" >cert
curl -sS "http://{HOST}:$first/a?b" && echo && curl -sS --cacert cert https://localhost:$secure/ && echo
python3 - <<END
import requests
session = requests.Session()
for url in "http://{HOST}:$first/", "http://{HOST}:$second/", "https://localhost:$secure/":
    print(session.get(url, verify="cert").text.split()[0])
END"""
    result = world.client().run(script, "bash", agent="fetcher")
    lines = [f"{first} /a?b {HOST}:{first} None", f"{secure} / localhost:{secure} None", first, second, secure]
    assert (succeeded(result).splitlines(), result["hint"]) == (list(map(str, lines)), None)
    plain, named = (HOST, HOST, True, "fetcher"), ("localhost", "127.0.0.1", True, "fetcher")
    made = connections(world, result)
    assert [(each["host"], each["address"], each["allowed"], each["agent"]) for each in made] == [
        *(plain, named, plain, plain, named)
    ]
    ended = connections(world, result, "connection_end")
    assert sorted(each["connection"] for each in ended) == [each["connection"] for each in made]
    assert all(each["bytes_sent"] > 0 and each["bytes_received"] > 0 for each in ended)


@pytest.mark.parametrize(
    ("command", "reason", "answer"),
    [
        ("curl -s http://unlisted.invalid/", "unlisted.invalid:80 is not on the egress list", "may reach only"),
        (f"curl -sS https://{HOST}:$unlisted/ 2>&1", "is not on the egress list", "403"),
        ("curl -s http://localhost:$unlisted/", "has a private address, which is not listed", "private"),
        (f"curl -s http://{HOST}:$closed/", "did not answer", "did not answer"),
        ("curl -s --noproxy '*' http://127.0.0.1:3128/", "neither CONNECT nor", "neither CONNECT nor"),
    ],
)
def test_a_refusal_is_explained_and_recorded(world, command, reason, answer):
    result = world.client().run(command, "bash")
    assert (reason in result["hint"], f"may reach only {HOST}:" in result["hint"]) == (True, True)
    assert answer in stdout_of(result)
    assert [each["allowed"] for each in connections(world, result)] == [reason == "did not answer"]
    row = world.command("audit", "--event", "connection", "--id", result["id"]).stdout.decode().splitlines()[1]
    shown = [
        "allowed" if reason == "did not answer" else "refused",
        "{host}:{port}".format(**connections(world, result)[0]),
    ]
    assert all(each in row for each in shown), row


def test_there_is_no_way_around_the_proxy(world):
    result = world.client().run(f"curl -s --noproxy '*' http://{HOST}:$first/; echo $?; cat /proc/net/route", "bash")
    assert (succeeded(result).splitlines()[0], len(stdout_of(result).splitlines())) == ("7", 2)
    assert connections(world, result) == []


def test_large_and_many_transfers_pass_beside_a_stalled_one(world):
    code = f"""import hashlib, os, requests, concurrent.futures as futures
url = "http://{HOST}:" + os.environ["first"]
stalled = requests.get(url + "/large", stream=True)
data = requests.get(url + "/large").content
print(hashlib.sha256(data).hexdigest(), requests.post(url, data).text, stalled.content == data)
with futures.ThreadPoolExecutor(30) as pool:
    print(sum(pool.map(lambda n: requests.get(f"{{url}}/{{n}}").text.split()[1] == f"/{{n}}", range(150))))"""
    digest = hashlib.sha256(LARGE).hexdigest()
    assert succeeded(world.client().run(code, timeout=120)) == f"{digest} {digest} True\n150\n"


def test_a_connection_ends_with_its_block(world):
    client = world.client()
    session = client.open(stateful=True)
    code = f"""import os, socket
held = socket.create_connection(("127.0.0.1", 3128))
held.sendall(b"CONNECT {HOST}:%s HTTP/1.1\\r\\n\\r\\n" % os.environb[b"first"])
print(held.recv(99).split()[1])"""
    result = client.run(code, session=session)
    assert (succeeded(result), len(connections(world, result, "connection_end"))) == ("b'200'\n", 1)
    assert succeeded(client.run("print(held.recv(99))", session=session)) == "b''\n"
    client.end(session)


RAW = """import os, socket
def tunnel():
    made = socket.create_connection(("127.0.0.1", 3128))
    made.sendall(b"CONNECT %s:%s HTTP/1.1\\r\\n\\r\\n" % (b"127.0.0.2", os.environb[b"raw"]))
    made.recv(39)
    return made
"""


def test_a_tunnel_ends_as_its_connection_did(world):
    client, listener = world.client(), world.raw
    with ThreadPoolExecutor() as threads:
        received = threads.submit(lambda: len(listener.accept()[0].makefile("rb").read()))
        assert succeeded(client.run(RAW + "last = tunnel(); last.sendall(bytes(4 << 20)); os._exit(0)")) == ""
        assert received.result() == 4 << 20

        def reset():
            with listener.accept()[0] as caller:
                caller.recv(1)
                caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

        threads.submit(reset)
        result = client.run(RAW + "one = tunnel(); one.send(b'x'); one.recv(1)")
        assert "ConnectionResetError" in result["output"]
        assert [each["error"] for each in connections(world, result, "connection_end")] == ["was reset"]

        never_closed = threads.submit(lambda: [listener.accept()[0] for _ in range(100)])
        assert succeeded(client.run(RAW + "for _ in range(100): tunnel().close()")) == ""
        assert len(never_closed.result()) == 100


def test_pip_installs_into_the_session_and_no_further(world):
    client = world.client()
    session = client.open(profile="pip", stateful=True)
    assert "not installed yet" in client.run("import tiny", session=session)["hint"]
    installed = succeeded(client.run("pip install tiny && tiny && python3 -c 'import tiny'", "bash", session))
    assert installed.endswith("Successfully installed tiny-1.0\ntiny program\n")
    assert succeeded(client.run("import tiny; print(tiny.ANSWER)", session=session)) == "42\n"
    client.end(session)
    assert client.run("import tiny", profile="pip")["status"] == "failed"


def test_it_is_off_by_default_and_works_with_no_daemon(sandpool):
    with web_server(Echo, HOST) as port:
        script = f"echo ${{http_proxy:-none}}; wget -qO- http://{HOST}:{port}/"
        assert stdout_of(sandpool.sh(script)) == "none\n"
        sandpool.configure(egress=f"{HOST}:{port}")
        assert succeeded(sandpool.sh(script)) == f"http://127.0.0.1:3128\n{port} / {HOST}:{port} None"
    sandpool.configure(egress="https://pypi.org/simple")
    refused(sandpool.sh("id"), "no scheme and no path")


def test_nothing_is_dialled_once_the_audit_log_fails(once):
    with socket.create_server((HOST, 0)) as gate:
        url = f"http://{HOST}:{gate.getsockname()[1]}/"

        def break_the_log():
            with gate.accept()[0]:
                once.audit_log.unlink()
                once.audit_log.mkdir()

        once.configure(egress=url[len("http://") : -1])
        breaker = threading.Thread(target=break_the_log)
        breaker.start()
        result = once.sh(f"wget -q {url}; wget -q {url}")
        breaker.join()
        assert "502" in result["output"]
        gate.setblocking(False)
        with pytest.raises(BlockingIOError):
            gate.accept()
