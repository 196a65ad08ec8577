"""What a session tells of itself, its processes and its files."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .results import Wake


@dataclass(frozen=True)
class SessionInfo:
    id: str
    profile: str
    tenant: str | None
    sandbox: str | None  # None while it is parked
    busy: bool
    runs: int
    idle_s: int
    # A daemon from before workspaces does not send these.
    name: str | None = None
    stateful: bool | None = None
    processes: int | None = None
    idle_limit_s: float | None = None
    labels: dict[str, str] | None = None
    state: Literal["live", "paused", "parked"] = "live"
    durable: bool = False
    failed_checkpoints: int = 0  # in a row
    woke: Wake | None = None  # of its last wake


@dataclass(frozen=True)
class Snapshot:
    id: str
    name: str | None
    session: str
    profile: str
    created: datetime
    size: int


@dataclass(frozen=True)
class ProcessInfo:
    number: int
    pid: int  # inside the sandbox
    command: str
    cwd: str
    terminal: bool
    status: str  # "running", or as Exit's
    exit_code: int | None
    signal: int | None

    @property
    def running(self) -> bool:
        return self.status == "running"


@dataclass(frozen=True)
class Chunk:
    """Some of a process's output. Positions count the bytes of both streams."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    position: int

    @property
    def end(self) -> int:
        """The position from which to go on."""
        return self.position + len(self.data)


@dataclass(frozen=True)
class Exit:
    status: str  # ok, failed, timeout, cancelled, out_of_memory or error
    exit_code: int
    signal: int | None

    @property
    def ok(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True)
class Completed(Exit):
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Entry:
    path: str  # in a listing, from the listed folder
    type: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    modified: datetime
    target: str | None  # of a link


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    truncated: bool


@dataclass(frozen=True)
class Change:
    type: Literal["create", "write", "remove", "rename", "chmod", "overflow"]
    path: str  # from the watched folder


@dataclass(frozen=True)
class Context:
    id: str
    language: str
    cwd: str
