"""The synchronous client. Threads may share it."""

import base64
import contextlib
import json
import os
import threading
from collections.abc import Generator, Mapping, Sequence
from typing import Any, BinaryIO
from urllib.parse import quote

from .errors import BadRequest, DaemonUnavailable, SessionEnded
from .private import PrivateDaemon
from .results import Output, Result, read_result
from .transport import Transport

Code = str | Sequence[tuple[str, str]]
Files = Mapping[str, bytes | str]


def _encoded(data: bytes | str) -> str:
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


class _Runner:
    """`code` is one block, a reply if `language` is "markdown", or a list of (language, code)."""

    _route = ""
    _profile: str | None = None
    _agent: str | None = None

    def _transport(self) -> Transport:
        raise NotImplementedError

    def _body(
        self, code: Code, language: str, timeout: float | None, stdin: bytes | str | None, files: Files | None
    ) -> bytes:
        body: dict[str, Any] = {"timeout": timeout, "profile": self._profile, "agent": self._agent}
        if isinstance(code, str) and language == "markdown":
            body["markdown"] = code
        else:
            blocks = [(language, code)] if isinstance(code, str) else code
            if not isinstance(blocks, Sequence) or not all(isinstance(each, tuple | list) for each in blocks):
                raise BadRequest("code is a str, or a list of (language, code) pairs")
            body["blocks"] = [{"language": name, "code": text} for name, text in blocks]
        body["stdin_base64"] = None if stdin is None else _encoded(stdin)
        body["files"] = [{"path": path, "base64": _encoded(data)} for path, data in (files or {}).items()]
        return json.dumps(body).encode()

    def run(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
    ) -> Result:
        body = self._body(code, language, timeout, stdin, files)
        return read_result(json.loads(self._transport().call("POST", f"{self._route}/run", body)))

    def stream(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
    ) -> Generator[Output | Result, None, None]:
        """Gives the output as it comes, and then the result. Closing it early cancels the run."""
        body = self._body(code, language, timeout, stdin, files)
        event, result = b"", None
        with self._transport().open("POST", f"{self._route}/run", body, "text/event-stream") as response:
            for line in response:
                kind, _, rest = line.partition(b": ")
                if kind == b"event":
                    event = rest.strip()
                elif kind == b"data" and rest.endswith(b"\n") and event == b"result":
                    result = read_result(json.loads(rest))
                elif kind == b"data" and rest.endswith(b"\n"):
                    yield Output("stderr" if event == b"stderr" else "stdout", json.loads(rest)["text"])
        if result is None:
            raise DaemonUnavailable("the daemon went away in mid-call, before the run's result")
        yield result


class Client(_Runner):
    """With no `url` or SANDPOOL_URL, it starts a private daemon at first use, with `config` on top of your file."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | None = None,
        profile: str | None = None,
        agent: str | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        url = url or os.environ.get("SANDPOOL_URL")
        if url and config:
            raise BadRequest(f"the daemon at {url} has its own config; set that there, and choose it with profile=")
        token, ca_file = token or os.environ.get("SANDPOOL_TOKEN"), ca_file or os.environ.get("SANDPOOL_CA_FILE")
        self._shared = Transport(url, token, ca_file) if url else None
        self._private: tuple[PrivateDaemon, Transport] | None = None
        self._profile, self._agent, self._config = profile, agent, config or {}
        self._lock = threading.Lock()

    def _transport(self) -> Transport:
        if self._shared:
            return self._shared
        with self._lock:
            if not self._private or self._private[0].process.poll() is not None:
                daemon = PrivateDaemon(self._config)
                self._private = daemon, Transport(daemon.url, None, None)
            return self._private[1]

    def check(self, code: Code, language: str = "python") -> Result:
        """The policy's verdict. Nothing runs."""
        return read_result(
            json.loads(self._transport().call("POST", "/check", self._body(code, language, None, None, None)))
        )

    def session(self, *, stateful: bool = False) -> "Session":
        """Its files last between runs. With `stateful`, so do Python's variables."""
        body = json.dumps({"profile": self._profile, "stateful": stateful}).encode()
        transport = self._transport()
        return Session(self, transport, json.loads(transport.call("POST", "/sessions", body))["id"])

    def close(self) -> None:
        """Ends a private daemon. A later call starts another."""
        with self._lock:
            private, self._private = self._private, None
        if self._shared:
            self._shared.close()
        if private:
            private[1].close()
            private[0].stop()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session(_Runner):
    def __init__(self, client: Client, transport: Transport, id: str) -> None:
        self.id = id
        self._client, self._own_transport = client, transport  # the client keeps a private daemon alive
        self._route, self._agent = f"/sessions/{id}", client._agent

    def _transport(self) -> Transport:
        return self._own_transport

    def _file(self, path: str) -> str:
        if not path:
            raise BadRequest("a file needs a name")
        return f"{self._route}/files/{quote(os.fsencode(path))}"

    def upload(self, path: str, data: bytes | str | BinaryIO, *, executable: bool = False) -> None:
        route = self._file(path) + "?executable=true" * executable
        self._transport().call("PUT", route, data.encode() if isinstance(data, str) else data)

    def download(self, path: str) -> bytes:
        return self._transport().call("GET", self._file(path))

    def delete(self, path: str) -> None:
        self._transport().call("DELETE", self._file(path))

    def files(self) -> dict[str, int]:
        """The sizes of up to 10,000, by path."""
        return {
            each["path"]: each["size"]
            for each in json.loads(self._transport().call("GET", f"{self._route}/files"))["files"]
        }

    def cancel(self) -> None:
        self._transport().call("POST", f"{self._route}/cancel")

    def restart(self) -> None:
        """Ends every process, and so drops Python's variables. The files stay."""
        self._transport().call("POST", f"{self._route}/restart")

    def close(self) -> None:
        with contextlib.suppress(SessionEnded, DaemonUnavailable):
            self._transport().call("DELETE", self._route)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
