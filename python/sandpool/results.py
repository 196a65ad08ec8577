"""What comes of a run. docs/results.md explains each field."""

import base64
from dataclasses import dataclass, field, fields
from typing import Any, Literal


@dataclass(frozen=True)
class Output:
    stream: Literal["stdout", "stderr"]
    text: str


@dataclass(frozen=True)
class Violation:
    rule: str
    action: Literal["deny", "warn"]
    block: int
    line: int
    message: str


@dataclass(frozen=True)
class File:
    path: str
    size: int
    sha256: str
    data: bytes | None = field(default=None, repr=False)  # only from a one-shot run


@dataclass(frozen=True)
class CellException:
    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Block:
    language: str
    status: str
    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool
    violations: list[Violation]
    value: str | None = None
    images: list[bytes] = field(default_factory=list, repr=False)
    displays: list[dict[str, Any]] = field(default_factory=list, repr=False)  # each by MIME type
    exception: CellException | None = None
    wall_ms: float = field(default=0, compare=False)
    cpu_ms: float = field(default=0, compare=False)
    peak_memory_bytes: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Wake:
    """What a durable session lost on its way into a new sandbox."""

    checkpoint_age_s: float
    recovered: bool  # it had not been parked, so what came after that checkpoint is gone
    warning: str | None
    lost_variables: list[str]
    lost_contexts: list[str]
    lost_processes: int
    lost_files: int


@dataclass(frozen=True)
class Result:
    id: str
    status: str
    exit_code: int
    duration_ms: float
    output: str
    hint: str | None
    error: str | None
    state_lost: bool
    blocks: list[Block]
    files: list[File]
    files_omitted: int
    woke: Wake | None = None  # in the first run after that
    queue_ms: float = 0

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def value(self) -> str | None:
        """In a stateful session: that of the last block's last expression, as text."""
        return self.blocks[-1].value if self.blocks else None

    @property
    def images(self) -> list[bytes]:
        """In a stateful session: the figures, as PNG."""
        return [image for block in self.blocks for image in block.images]


def known_fields(kind: type, given: dict[str, Any], **changes: Any) -> dict[str, Any]:
    """A newer daemon may send more."""
    return {each.name: given[each.name] for each in fields(kind) if each.name in given} | changes


def _block(given: dict[str, Any]) -> Block:
    violations = [Violation(**known_fields(Violation, each)) for each in given["violations"]]
    images = [base64.b64decode(each) for each in given.get("images", [])]
    exception = CellException(**known_fields(CellException, given["exception"])) if "exception" in given else None
    return Block(**known_fields(Block, given, violations=violations, images=images, exception=exception))


def _file(given: dict[str, Any]) -> File:
    return File(**known_fields(File, given, data=base64.b64decode(given["base64"]) if "base64" in given else None))


def read_wake(given: dict[str, Any]) -> Wake | None:
    return Wake(**known_fields(Wake, given["woke"])) if "woke" in given else None


def read_result(given: dict[str, Any]) -> Result:
    blocks, files = list(map(_block, given["blocks"])), list(map(_file, given["files"]))
    return Result(**known_fields(Result, given, blocks=blocks, files=files, woke=read_wake(given)))
