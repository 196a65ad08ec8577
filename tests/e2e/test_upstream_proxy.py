"""Egress through a site's own proxy: a real Tinyproxy, on loopback."""

import contextlib
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from harness import BUILD, PATIENCE, background, free_port, listens, records, stdout_of, succeeded, wait_for
from packages import web_server
from test_egress import HOST, LARGE, Echo

PROXYS_ADDRESS = "127.0.0.9"


class Caller(Echo):
    def do_GET(self):
        self.answer(LARGE if self.path == "/large" else f"{self.client_address[0]} {self.headers['Host']}\n".encode())


@pytest.fixture
def site(once, tmp_path):
    """The proxy calls out from an address of its own, and lets CONNECT reach every port but `barred`."""
    port, log = free_port(), tmp_path / "proxy.log"
    with (
        web_server(Caller) as web,
        web_server(Caller) as barred,
        socket.create_server((HOST, 0)) as raw,
        log.open("wb") as output,
    ):
        raw.settimeout(PATIENCE)
        settings = [f"Port {port}", "Listen 127.0.0.1", f"Bind {PROXYS_ADDRESS}", "BasicAuth ada s3cret", "Timeout 600"]
        settings += [f"ConnectPort {web}", f"ConnectPort {raw.getsockname()[1]}", "LogLevel Connect"]
        (tmp_path / "proxy.conf").write_text("\n".join(settings) + "\n")
        (tmp_path / "credentials").write_bytes(b"\xef\xbb\xbfada:s3cret\r\n")

        def configure(*egress, **upstream):
            once.configure(egress=egress)
            config = json.loads((tmp_path / "sandpool.yaml").read_text())
            usual = {"url": f"http://localhost:{port}/", "credentials_file": str(tmp_path / "credentials")}
            (tmp_path / "sandpool.yaml").write_text(json.dumps(config | {"upstream_proxy": usual | upstream}))

        def asked():
            return re.findall(r"Request \(file descriptor \d+\): (.*) HTTP/1.1", log.read_text())

        argv = [BUILD / "tools/tinyproxy", "-d", "-c", tmp_path / "proxy.conf"]
        with background(argv, stdout=output, stderr=subprocess.STDOUT):
            wait_for(lambda: listens(("127.0.0.1", port)), "the proxy")
            yield SimpleNamespace(web=web, barred=barred, raw=raw, configure=configure, asked=asked)


def attempts(once):
    return [(each["address"], each.get("upstream")) for each in records(once.audit_log, event="connection")]


def test_the_proxy_is_asked_for_the_address_that_was_checked(once, site):
    site.configure(f"localhost:{site.web}", f"127.0.0.1:{site.web}")
    result = once.sh(f"wget -qO- http://localhost:{site.web}/; wget -qO- http://localhost:{site.web}/large | wc -c")
    assert succeeded(result) == f"{PROXYS_ADDRESS} localhost:{site.web}\n{len(LARGE)}\n"
    assert (site.asked(), attempts(once)) == ([f"CONNECT 127.0.0.1:{site.web}"] * 2, [("127.0.0.1", "localhost")] * 2)
    assert "s3cret" not in once.audit_log.read_text()


def test_names_can_be_left_to_the_proxy(once, site):
    site.configure(f"localhost:{site.web}", resolve="proxy")
    assert succeeded(once.sh(f"wget -qO- http://localhost:{site.web}/")) == f"{PROXYS_ADDRESS} localhost:{site.web}\n"
    assert (site.asked(), attempts(once)) == ([f"CONNECT localhost:{site.web}"], [(None, "localhost")])


@pytest.mark.parametrize(
    ("listed", "wanted", "resolve", "reason"),
    [
        ("localhost", HOST, "proxy", "is not on the egress list"),
        ("localhost", "localhost", "here", "has a private address"),
        ("*", HOST, "proxy", "has a private address"),
        ("*", "0x7f000001", "proxy", "has a private address"),
    ],
)
def test_the_proxy_hears_nothing_of_what_is_refused(once, site, listed, wanted, resolve, reason):
    site.configure(f"{listed}:{site.web}", resolve=resolve)
    assert reason in once.sh(f"wget -qO- http://{wanted}:{site.web}/")["hint"]
    assert site.asked() == []


@pytest.mark.parametrize(("bypass", "resolve"), [("localhost", "proxy"), ("127.0.0.0/8", "here")])
def test_listed_hosts_bypass_the_proxy(once, site, bypass, resolve):
    site.configure(f"localhost:{site.web}", f"127.0.0.1:{site.web}", bypass=bypass, resolve=resolve)
    assert succeeded(once.sh(f"wget -qO- http://localhost:{site.web}/")) == f"127.0.0.1 localhost:{site.web}\n"
    assert (site.asked(), attempts(once)) == ([], [("127.0.0.1", None)])


def test_a_tunnel_carries_a_host_that_speaks_first(once, site):
    target = f"{HOST}:{site.raw.getsockname()[1]}"

    def greet():
        with site.raw.accept()[0] as caller:
            caller.sendall(b"hello\n")
            caller.sendall(caller.makefile("rb").readline().upper())

    site.configure(target)
    with ThreadPoolExecutor() as threads:
        threads.submit(greet)
        code = f"""import socket
tunnel = socket.create_connection(("127.0.0.1", 3128))
tunnel.sendall(b"CONNECT {target} HTTP/1.1\\r\\n\\r\\nearly\\n")
print(tunnel.makefile().read(), end="")"""
        assert succeeded(once.python(code)) == "HTTP/1.1 200 Connection established\n\nhello\nEARLY\n"


def test_a_failure_is_named_and_never_dialled_around(once, site, tmp_path):
    (tmp_path / "wrong").write_text("ada:other\n")
    (tmp_path / "bare").write_text("s3cret\n")
    with contextlib.closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        for port, upstream, reason in [
            (site.barred, {}, "answered its CONNECT with HTTP 403"),
            (site.web, {"credentials_file": None}, "needs credentials in upstream_proxy.credentials_file"),
            (site.web, {"credentials_file": str(tmp_path / "wrong")}, "needs other credentials"),
            (site.web, {"credentials_file": str(tmp_path / "bare")}, "is not USER:PASSWORD"),
            (site.web, {"credentials_file": str(tmp_path / "absent")}, "No such file"),
            (site.web, {"url": f"127.0.0.1:{closed.getsockname()[1]}"}, "the upstream proxy did not answer"),
        ]:
            site.configure(f"127.0.0.1:{port}", **upstream)
            result = once.sh(f"wget -qO- http://127.0.0.1:{port}/")
            assert (reason in result["hint"], stdout_of(result), "502" in result["output"]) == (True, "", True), result
            assert reason in records(once.audit_log, event="connection_end")[-1]["error"]


@pytest.mark.parametrize(
    "reply", [b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 100 More\r\n\r\n" * 2000], ids=len
)
def test_what_is_not_a_proxy_is_named(once, site, reply):
    def answer():
        with site.raw.accept()[0] as caller:
            caller.recv(4096)
            caller.sendall(reply)

    site.configure(f"127.0.0.1:{site.web}", url=f"{HOST}:{site.raw.getsockname()[1]}")
    with ThreadPoolExecutor() as threads:
        threads.submit(answer)
        assert "did not answer in HTTP" in once.sh(f"wget -qO- http://127.0.0.1:{site.web}/")["hint"]
