"""Why a call failed. Code that failed, timed out or was rejected is a result, and no error."""

from collections.abc import Mapping
from typing import Any


class SandpoolError(Exception):
    """Its text names the cause and the remedy, and may change. Its `code` is for programs, and does not."""

    code: str | None = None  # None if the client raised it, or the daemon is older than codes


class DaemonUnavailable(SandpoolError, ConnectionError):
    """The daemon did not start, cannot be reached, or went away. A run that had been sent may have begun."""


class Unavailable(SandpoolError):
    """The daemon cannot run code now: no engine, no image, a missing wall, no audit log, or no store."""


class Busy(SandpoolError):
    """The queue is full, or a limit on sessions or rate was reached. Nothing ran, so it is worth trying again."""

    retry_after: float = 1.0


class SessionEnded(SandpoolError):
    """The session has expired, was closed, or has lost its sandbox or its daemon."""


class NotFound(SandpoolError, FileNotFoundError):
    """There is no such file or process, or nothing listens on that port."""


class Denied(SandpoolError, PermissionError):
    """A wrong token, something that the tenant may not do, or a session that has used up its budget."""


class BadRequest(SandpoolError, ValueError):
    """The request is malformed, or past a limit."""


_CODES: dict[type[SandpoolError], str] = {
    SessionEnded: "session_not_found session_ended",
    NotFound: "not_found file_not_found process_not_found connection_refused route_not_found",
    BadRequest: "invalid limit no_space stdin_closed stream_broken",
    Denied: "unauthorized denied rejected budget_used",
    Busy: "busy too_many_processes session_parked",
    Unavailable: "unavailable wall_missing audit_failed store_failed shutting_down shortage",
}
_BY_CODE = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
# For any other code, such as one that is newer than this package. An error in mid-stream has no status.
_BY_STATUS: dict[int, type[SandpoolError]] = {
    400: BadRequest,
    401: Denied,
    403: Denied,
    404: NotFound,
    410: SessionEnded,
    413: BadRequest,
    429: Busy,
    503: Unavailable,
}


def error_for(status: int, detail: str, code: str | None = None) -> SandpoolError:
    # A daemon from before codes has only these words to tell a missing session from a missing file.
    if code is None and status == 404 and detail.startswith("there is no session"):
        return SessionEnded(detail)
    error = (_BY_CODE.get(code or "") or _BY_STATUS.get(status, SandpoolError))(detail)
    error.code = code
    return error


def read_problem(problem: Mapping[str, Any]) -> SandpoolError:
    code = problem.get("code")
    # Only a session's streams carry errors, so a sandbox that is lost in mid-stream was a session's.
    return error_for(problem.get("status", 410 if code == "sandbox_lost" else 500), problem["detail"], code)
