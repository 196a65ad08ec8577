"""The asyncio client behind the synchronous one's interface, so that one test holds both to the same behaviour."""

import asyncio
import contextlib
import inspect
import threading

from harness import PATIENCE

import sandpool


@contextlib.contextmanager
def running_loop():
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield loop
        finally:
            asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(PATIENCE)
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


class Blocking:
    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def _settle(self, value):
        async def awaited():
            return await value

        if inspect.isawaitable(value):
            return self._settle(asyncio.run_coroutine_threadsafe(awaited(), self._loop).result(PATIENCE))
        is_async = isinstance(value, sandpool.AsyncProcess | contextlib.AbstractAsyncContextManager)
        return Blocking(value, self._loop) if is_async or inspect.isasyncgen(value) else value

    def __getattr__(self, name):
        member = getattr(self._target, "aclose" if name == "close" and inspect.isasyncgen(self._target) else name)
        return (lambda *args, **options: self._settle(member(*args, **options))) if callable(member) else member

    def __enter__(self):
        return self._settle(self._target.__aenter__())

    def __exit__(self, *failure):
        return self._settle(self._target.__aexit__(*failure))

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._settle(anext(self._target))
        except StopAsyncIteration:
            raise StopIteration from None
