"""Runs code in sandpool's containers, through a daemon at a URL or a private one."""

from .aio import AsyncClient, AsyncSession
from .aio_process import AsyncProcess
from .client import Client, Session
from .errors import BadRequest, Busy, DaemonUnavailable, Denied, NotFound, SandpoolError, SessionEnded, Unavailable
from .grading import Build, Case, GradedCase, Report
from .models import Change, Chunk, Completed, Context, Entry, Exit, Listing, ProcessInfo, SessionInfo, Snapshot
from .process import Process
from .results import Block, CellException, File, Output, Result, Violation, Wake

__all__ = [
    "AsyncClient",
    "AsyncProcess",
    "AsyncSession",
    "BadRequest",
    "Block",
    "Build",
    "Busy",
    "Case",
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
    "GradedCase",
    "Listing",
    "NotFound",
    "Output",
    "Process",
    "ProcessInfo",
    "Report",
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
