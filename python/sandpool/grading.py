"""A program's tests, and what comes of grading it. docs/grading.md explains each field."""

from dataclasses import dataclass
from typing import Any, Literal

from .results import known_fields

Comparison = Literal["tokens", "exact", "tolerance"]


@dataclass(frozen=True)
class Case:
    """One test. `stdout` is the right output, and `code` follows the program in its file, as asserts do."""

    stdin: bytes | str | None = None
    stdout: bytes | str | None = None
    code: str | None = None


@dataclass(frozen=True)
class _Ran:
    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool
    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Build(_Ran):
    cached: bool


@dataclass(frozen=True)
class GradedCase(_Ran):
    verdict: str
    note: str | None


@dataclass(frozen=True)
class Report:
    id: str
    verdict: str  # of the first test that failed, or "accepted"
    passed: int
    total: int
    duration_ms: float
    queue_ms: float
    build: Build | None
    tests: list[GradedCase]

    @property
    def accepted(self) -> bool:
        return self.verdict == "accepted"


def read_report(given: dict[str, Any]) -> Report:
    build = given["build"] and Build(**known_fields(Build, given["build"]))
    tests = [GradedCase(**known_fields(GradedCase, each)) for each in given["tests"]]
    return Report(**known_fields(Report, given, build=build, tests=tests))
