"""Runs code in sandpool's containers, through a daemon at a URL or a private one."""

from .aio import AsyncClient, AsyncSession
from .client import Client, Session
from .errors import BadRequest, Busy, DaemonUnavailable, Denied, NotFound, SandpoolError, SessionEnded, Unavailable
from .results import Block, File, Output, Result, Violation

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "BadRequest",
    "Block",
    "Busy",
    "Client",
    "DaemonUnavailable",
    "Denied",
    "File",
    "NotFound",
    "Output",
    "Result",
    "SandpoolError",
    "Session",
    "SessionEnded",
    "Unavailable",
    "Violation",
]
