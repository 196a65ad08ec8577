"""Where a daemon is, and what its failures there mean. Both transports go by this."""

import json
import ssl
from urllib.parse import urlsplit

from .errors import BadRequest, DaemonUnavailable, SandpoolError, read_problem

CONNECT_SECONDS = 10
# What a write raises once the daemon has closed the connection.
HUNG_UP = (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError)


class Address:
    def __init__(self, url: str, token: str | None, ca_file: str | None) -> None:
        self.url, self.parts = url, urlsplit(url)
        if self.parts.scheme not in ("unix", "http", "https"):
            raise BadRequest(f"{url!r} is not unix:PATH, http://... or https://...")
        is_unix = self.parts.scheme == "unix"
        self.socket_path = url.removeprefix("unix://").removeprefix("unix:") if is_unix else None
        self.host = "localhost" if is_unix else self.parts.netloc
        self.base = "/v1" if is_unix else self.parts.path.rstrip("/") + "/v1"
        self.headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        if token and not token.strip().isprintable():
            raise BadRequest("a token is one line of printable characters")
        self.tls = ssl.create_default_context(cafile=ca_file) if self.parts.scheme == "https" else None

    def lost(self, cause: Exception, *, was_reached: bool) -> DaemonUnavailable:
        what = "the daemon at {} went away in mid-call" if was_reached else "cannot reach a daemon at {}"
        return DaemonUnavailable(f"{what.format(self.url)}: {str(cause) or type(cause).__name__}")

    def refusal(self, status: int, content_type: str, body: bytes) -> SandpoolError:
        if content_type != "application/problem+json":
            return DaemonUnavailable(f"what answers at {self.url} is not a sandpool daemon (HTTP {status})")
        return read_problem(json.loads(body.decode(errors="replace")) | {"status": status})
