"""A process in a session, for the synchronous client."""

import concurrent.futures
import contextlib
from collections.abc import Generator

from .calls import Call, Data, SessionCalls
from .errors import BadRequest, SandpoolError
from .events import Collector, cut_short, of_process
from .models import Chunk, Completed, Exit, ProcessInfo
from .transport import Transport


class Process:
    """It lives on without this object, until it exits or its session ends."""

    def __init__(self, transport: Transport, session: SessionCalls, number: int) -> None:
        self.number = number
        self._transport, self._calls = transport, session.process(number)

    def info(self) -> ProcessInfo:
        return self._transport.send(self._calls.info())

    def output(self, position: int = 0) -> Generator[Chunk | Exit, None, None]:
        """Gives the output from `position`, or from the oldest that is still kept, and then the exit."""
        last = None
        with contextlib.closing(self._transport.events(self._calls.output(position))) as events:
            for item in map(of_process, events):
                if isinstance(item, Chunk):
                    yield item
                elif item:
                    last = item
        if not last:
            raise cut_short("the process's exit")
        yield last

    def write(self, data: Data = b"", *, close: bool = False) -> None:
        """To its stdin or terminal. It waits while the process does not read. `close` then ends its input."""
        self._transport.send(self._calls.write(data, close))

    def signal(self, signal: int | str) -> None:
        """A number or a name, to its process group."""
        self._transport.send(self._calls.signal(signal))

    def resize(self, rows: int, columns: int) -> None:
        self._transport.send(self._calls.resize(rows, columns))

    def wait(self, timeout: float | None = None) -> ProcessInfo:
        """If the timeout passes first, the answer is still `running`."""
        return self._transport.send(self._calls.wait(timeout))

    def terminate(self) -> ProcessInfo:
        """Ends it and its descendants, with SIGTERM and then SIGKILL, and waits for that."""
        return self._transport.send(self._calls.terminate())


def _feed(process: Process, stdin: Data) -> None:
    try:
        process.write(stdin, close=True)
    except BaseException as error:
        # A process need not read all its input. After any other failure it would wait for the rest for ever.
        if not (isinstance(error, BadRequest) and error.code == "stdin_closed"):
            _abandon(process)
            raise


def _abandon(process: Process) -> None:
    with contextlib.suppress(SandpoolError):
        process.terminate()


def execute(transport: Transport, session: SessionCalls, start: Call[ProcessInfo], stdin: Data | None) -> Completed:
    collector, process, feeding = Collector(), None, None
    # The input goes from a thread, since the process may not read more until its output has been taken.
    with concurrent.futures.ThreadPoolExecutor(1) as feeder:
        try:
            with contextlib.closing(transport.events(start)) as events:
                for event in events:
                    if event.name == "start":
                        process = Process(transport, session, event.data["number"])
                        feeding = None if stdin is None else feeder.submit(_feed, process, stdin)
                    collector.add(event)
        finally:
            if process and not collector.exit:
                _abandon(process)
    if feeding:
        feeding.result()
    return collector.completed()
