"""The synchronous client. Threads may share it."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Generator, Iterator, Mapping
from typing import Any, BinaryIO

from . import archive, forward
from .calls import Cases, ClientCalls, Code, Command, Data, Files, Pairs, RunCalls, SessionCalls
from .errors import BadRequest, DaemonUnavailable, SessionEnded
from .events import cut_short, of_run, of_watch
from .grading import Comparison, Report
from .models import Change, Completed, Context, Entry, Listing, ProcessInfo, SessionInfo, Snapshot
from .private import PrivateDaemon
from .process import Process, execute
from .results import Output, Result
from .transport import Transport


class _Runner:
    """`code` is one block, a reply if `language` is "markdown", or a list of (language, code)."""

    _calls: RunCalls

    def _transport(self) -> Transport:
        raise NotImplementedError

    def run(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
        cwd: str | None = None,
        env: Pairs | None = None,
        context: str | None = None,
        cpu_time: float | None = None,
        memory: int | None = None,
        buffered: bool = False,
    ) -> Result:
        call = self._calls.run(code, language, timeout, stdin, files, cwd, env, context, cpu_time, memory, buffered)
        return self._transport().send(call)

    def stream(
        self,
        code: Code,
        language: str = "python",
        *,
        timeout: float | None = None,
        stdin: bytes | str | None = None,
        files: Files | None = None,
        cwd: str | None = None,
        env: Pairs | None = None,
        context: str | None = None,
        cpu_time: float | None = None,
        memory: int | None = None,
        buffered: bool = False,
    ) -> Generator[Output | Result, None, None]:
        """Gives the output as it comes, and then the result. Closing it early cancels the run."""
        call = self._calls.run(code, language, timeout, stdin, files, cwd, env, context, cpu_time, memory, buffered)
        result = None
        with contextlib.closing(self._transport().events(call)) as events:
            for item in map(of_run, events):
                if isinstance(item, Output):
                    yield item
                elif item:
                    result = item
        if not result:
            raise cut_short("the run's result")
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
        self._calls: ClientCalls = ClientCalls("", profile, agent)
        self._config = config or {}
        self._lock = threading.Lock()

    def _transport_at_hand(self) -> Transport | None:
        """None if a private daemon must be started first."""
        private = self._private
        return private[1] if private and private[0].process.poll() is None else self._shared

    def _transport(self) -> Transport:
        with self._lock:
            if transport := self._transport_at_hand():
                return transport
            daemon = PrivateDaemon(self._config)
            self._private = daemon, Transport(daemon.url, None, None)
            return self._private[1]

    def check(self, code: Code, language: str = "python") -> Result:
        """The policy's verdict. Nothing runs."""
        return self._transport().send(self._calls.check(code, language))

    def grade(
        self,
        code: str,
        tests: Cases,
        language: str = "python",
        *,
        compare: Comparison | None = None,
        tolerance: float | None = None,
        checker: str | tuple[str, str] | None = None,
        stop_on_failure: bool = False,
        timeout: float | None = None,
        cpu_time: float | None = None,
        memory: int | None = None,
        output_limit: int | None = None,
        compile_timeout: float | None = None,
        files: Files | None = None,
        env: Pairs | None = None,
    ) -> Report:
        """Builds the program once, and gives each test a verdict. Limits are for each test, in seconds and bytes."""
        call = self._calls.grade(
            code,
            tests,
            checker,
            files,
            language=language,
            compare=compare,
            tolerance=tolerance,
            stop_on_failure=stop_on_failure,
            timeout=timeout,
            cpu_time=cpu_time,
            memory=memory,
            output_limit=output_limit,
            compile_timeout=compile_timeout,
            env=env,
        )
        return self._transport().send(call)

    def session(
        self,
        *,
        stateful: bool = False,
        name: str | None = None,
        env: Pairs | None = None,
        labels: Pairs | None = None,
        idle: float | None = None,
        durable: bool = False,
        snapshot: str | None = None,
    ) -> "Session":
        """Its files last between runs. With `stateful`, so do Python's variables. A `name` in use gives that one.

        A `durable` one is parked where another would end. With `snapshot`, it starts from that.
        """
        transport = self._transport()
        return Session(
            self, transport, transport.send(self._calls.open(stateful, name, env, labels, idle, durable, snapshot))
        )

    def attach(self, session: str) -> "Session":
        """An open session, by its id or its name."""
        transport = self._transport()
        return Session(self, transport, transport.send(self._calls.find(session)))

    def sessions(self) -> list[SessionInfo]:
        """Parked ones too."""
        found, after = self._transport().send(self._calls.sessions(""))
        while after:
            more, after = self._transport().send(self._calls.sessions(after))
            found += more
        return found

    def snapshots(self) -> list[Snapshot]:
        return self._transport().send(self._calls.snapshots())

    def delete_snapshot(self, snapshot: str) -> None:
        """By its id or its name."""
        self._transport().send(self._calls.delete_snapshot(snapshot))

    def import_session(self, data: bytes | BinaryIO, *, name: str | None = None) -> "Session":
        """A durable session, from what Session.export wrote."""
        transport = self._transport()
        return Session(self, transport, transport.send(self._calls.import_session(data, name)))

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
    """A relative path lies in the workspace, and "" is the workspace itself. An absolute one is as the code sees it."""

    def __init__(self, client: Client, transport: Transport, id: str) -> None:
        self.id = id
        self._client, self._own_transport = client, transport  # the client keeps a private daemon alive
        self._calls: SessionCalls = SessionCalls(f"/sessions/{id}", None, client._calls.agent)
        self._send = transport.send

    def _transport(self) -> Transport:
        return self._own_transport

    def info(self) -> SessionInfo:
        return self._send(self._calls.info())

    def start(
        self,
        command: Command,
        *,
        cwd: str | None = None,
        env: Pairs | None = None,
        timeout: float | None = None,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        """`command` is a shell line or an argv. `stdin` keeps its input open, and `terminal` is (rows, columns)."""
        return self.process(self._send(self._calls.start(command, cwd, env, timeout, stdin, terminal)).number)

    def exec(
        self,
        command: Command,
        *,
        cwd: str | None = None,
        env: Pairs | None = None,
        timeout: float | None = None,
        stdin: Data | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> Completed:
        """Starts a process, and gives all its output once it has exited. Interrupting this call ends the process."""
        start = self._calls.start(command, cwd, env, timeout, stdin is not None, terminal)
        return execute(self._own_transport, self._calls, start, stdin)

    def process(self, number: int) -> Process:
        return Process(self._own_transport, self._calls, number)

    def processes(self) -> list[ProcessInfo]:
        """Those that run, and the last that have ended."""
        return self._send(self._calls.processes())

    def create_context(self, language: str = "python", *, cwd: str | None = None) -> Context:
        """One more lasting interpreter. Give its id to `run` as `context`."""
        return self._send(self._calls.create_context(language, cwd))

    def contexts(self) -> list[Context]:
        return self._send(self._calls.contexts())

    def restart_context(self, id: str) -> None:
        self._send(self._calls.restart_context(id))

    def remove_context(self, id: str) -> None:
        self._send(self._calls.remove_context(id))

    def upload(self, path: str, data: Data, *, executable: bool = False) -> None:
        self._send(self._calls.upload(path, data, executable))

    def download(self, path: str, *, offset: int = 0, length: int | None = None) -> bytes:
        return self._send(self._calls.download(path, offset, length))

    def delete(self, path: str, *, recursive: bool = False) -> None:
        """A folder must be empty, unless `recursive`."""
        self._send(self._calls.delete(path, recursive))

    def files(self) -> dict[str, int]:
        """The sizes of up to 10,000, by path."""
        return self._send(self._calls.files())

    def stat(self, path: str) -> Entry:
        """Of a link itself, where the path ends in one."""
        return self._send(self._calls.stat(path))

    def list_folder(self, path: str = "", *, depth: int = 1) -> Listing:
        return self._send(self._calls.list_folder(path, depth))

    def make_folder(self, path: str) -> None:
        """Also those above it."""
        self._send(self._calls.make_folder(path))

    def move(self, source: str, target: str) -> None:
        self._send(self._calls.move(source, target))

    def upload_folder(self, path: str, local: archive.Folder) -> None:
        """Copies the contents of `local` into `path`."""
        with tempfile.TemporaryFile() as tar:
            archive.pack(local, tar)
            self._send(self._calls.unpack(path, tar))

    def download_folder(self, path: str, local: archive.Folder) -> list[str]:
        """Copies the contents of `path` into `local`. Gives the names that it left out for leading outside that."""
        with tempfile.TemporaryFile() as tar:
            with contextlib.closing(self._own_transport.receive(self._calls.pack(path))) as body:
                tar.writelines(body)
            return archive.extract(tar, local)

    @contextlib.contextmanager
    def watch(self, path: str = "", *, recursive: bool = False) -> Iterator[Iterator[Change]]:
        """Gives every change in the folder from the moment that the block is entered."""
        with contextlib.closing(self._own_transport.events(self._calls.watch(path, recursive))) as events:
            next(events)
            yield filter(None, map(of_watch, events))

    @contextlib.contextmanager
    def forward(self, port: int, *, local_port: int = 0) -> Iterator[int]:
        """Gives a port on 127.0.0.1 that leads to `port` on the sandbox's loopback."""
        route = self._calls.port(port)
        self.info()  # fails now if the session has ended, and not at the first connection
        with (
            forward.listen(local_port) as listener,
            forward.serving_on_a_thread(self._own_transport.for_asyncio, route, listener),
        ):
            yield listener.getsockname()[1]

    def checkpoint(self) -> bool:
        """Saves it now, which makes it durable, as `pause` and `park` do. Gives False if nothing had changed."""
        return self._send(self._calls.checkpoint())

    def pause(self) -> SessionInfo:
        """Saves it, and stops its processes until the next request."""
        return self._send(self._calls.change_state("pause"))

    def park(self) -> SessionInfo:
        """Saves it, ends its processes, and gives its sandbox back."""
        return self._send(self._calls.change_state("park"))

    def resume(self) -> SessionInfo:
        """Wakes it, as any request would. The answer's `woke` says what did not come back."""
        return self._send(self._calls.change_state("resume"))

    def snapshot(self, name: str | None = None) -> str:
        """Keeps its files and variables as they are now, and gives the id for Client.session's `snapshot`."""
        return self._send(self._calls.snapshot(name))

    def fork(self, count: int = 1) -> "list[Session]":
        """New sessions with copies of its files and variables."""
        return [Session(self._client, self._own_transport, id) for id in self._send(self._calls.fork(count))]

    def export(self, file: BinaryIO) -> None:
        """Writes its files, variables and env, not encrypted."""
        with contextlib.closing(self._own_transport.receive(self._calls.export(file))) as body:
            file.writelines(body)

    def cancel(self) -> None:
        self._send(self._calls.cancel())

    def restart(self) -> None:
        """Ends every process, and so drops Python's variables. The files stay."""
        self._send(self._calls.restart())

    def close(self) -> None:
        with contextlib.suppress(SessionEnded, DaemonUnavailable):
            self._send(self._calls.close())

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
