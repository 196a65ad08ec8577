"""Blocking work, awaited: the adapters' calls, a private daemon's start, and packing a folder."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from typing import TypeVar

from .transport import HangUp, hang_up

T = TypeVar("T")


async def in_thread(work: Callable[[], T], stop: HangUp | None = None) -> T:
    """On a thread of its own, since a few long runs would fill asyncio's pool."""
    stop = stop or HangUp()
    done: concurrent.futures.Future[T] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def serve() -> None:
        hang_up.set(stop)
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    try:
        return await asyncio.wrap_future(done)
    except asyncio.CancelledError:
        stop()
        raise
