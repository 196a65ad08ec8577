"""Why a call failed. Code that failed, timed out or was rejected is a result, and no error."""


class SandpoolError(Exception):
    """Its text names the cause and the remedy."""


class DaemonUnavailable(SandpoolError, ConnectionError):
    """The daemon did not start, cannot be reached, or went away. A run that had been sent may have begun."""


class Unavailable(SandpoolError):
    """The daemon cannot run code now: no engine, no image, a missing wall, or no audit log."""


class Busy(SandpoolError):
    """The queue is full, or a limit on sessions or rate was reached. Nothing ran, so it is worth trying again."""

    retry_after: float = 1.0


class SessionEnded(SandpoolError):
    """The session has expired, was closed, or has lost its sandbox or its daemon."""


class NotFound(SandpoolError, FileNotFoundError):
    """There is no such file in the workspace."""


class Denied(SandpoolError, PermissionError):
    """A wrong token, something that the tenant may not do, or a session that has used up its budget."""


class BadRequest(SandpoolError, ValueError):
    """The request is malformed, or past a limit."""


def error_for(status: int, detail: str) -> SandpoolError:
    if status == 404 and detail.startswith("there is no session"):
        return SessionEnded(detail)
    kinds: dict[int, type[SandpoolError]] = {
        400: BadRequest,
        401: Denied,
        403: Denied,
        404: NotFound,
        410: SessionEnded,
        413: BadRequest,
        429: Busy,
        503: Unavailable,
    }
    return kinds.get(status, SandpoolError)(detail)
