"""Runs code in sandpool's containers, through a daemon at a URL or a private one."""

from .aio import AsyncClient, AsyncSession
from .aio_process import AsyncProcess
from .client import Client, Session
from .errors import BadRequest, Busy, DaemonUnavailable, Denied, NotFound, SandpoolError, SessionEnded, Unavailable
from .models import Change, Chunk, Completed, Context, Entry, Exit, Listing, ProcessInfo, SessionInfo, Snapshot
from .process import Process
from .results import Block, CellException, File, Output, Result, Violation, Wake

__all__ = [
    "AsyncClient",
    "AsyncProcess",
    "AsyncSession",
    "BadRequest",
    "Block",
    "Busy",
    "CellException",
    "Change",
    "Chunk",
    "Client",
    "Completed",
    "Context",
    "DaemonUnavailable",
    "Denied",
    "Entry",
    "Exit",
    "File",
    "Listing",
    "NotFound",
    "Output",
    "Process",
    "ProcessInfo",
    "Result",
    "SandpoolError",
    "Session",
    "SessionEnded",
    "SessionInfo",
    "Snapshot",
    "Unavailable",
    "Violation",
    "Wake",
]
