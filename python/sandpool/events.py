"""Server-sent events, and what each kind means. Nothing here reads or waits, so both clients use it."""

import base64
import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from .errors import DaemonUnavailable, read_problem
from .models import Change, Chunk, Completed, Exit
from .results import Output, Result, known_fields, read_result


class Event(NamedTuple):
    name: str
    data: dict[str, Any]


class EventParser:
    def __init__(self) -> None:
        self._unread = bytearray()
        self._name = ""

    def feed(self, piece: bytes) -> Iterator[Event]:
        """An empty piece stands for the answer's head, and gives the event "accepted". An "error" is raised."""
        if not piece:
            yield Event("accepted", {})
        self._unread += piece
        if b"\n" not in piece:
            return
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            field, _, value = line.partition(b": ")
            if field == b"event":
                self._name = value.decode().strip()
            elif field == b"data" and self._name == "error":
                raise read_problem(json.loads(value))
            elif field == b"data":
                yield Event(self._name, json.loads(value))


def _stream(event: Event) -> Literal["stdout", "stderr"] | None:
    return "stdout" if event.name == "stdout" else "stderr" if event.name == "stderr" else None


# These three give None for any other kind, since a newer daemon may send more.


def of_run(event: Event) -> Output | Result | None:
    if stream := _stream(event):
        return Output(stream, event.data["text"])
    return read_result(event.data) if event.name == "result" else None


def of_process(event: Event) -> Chunk | Exit | None:
    if stream := _stream(event):
        data = base64.b64decode(event.data["base64"]) if "base64" in event.data else event.data["text"].encode()
        return Chunk(stream, data, event.data["position"])
    return Exit(**known_fields(Exit, event.data)) if event.name == "exit" else None


def of_watch(event: Event) -> Change | None:
    return Change(**known_fields(Change, event.data)) if event.name == "change" else None


def cut_short(awaited: str) -> DaemonUnavailable:
    return DaemonUnavailable(f"the daemon went away in mid-call, before {awaited}")


class Collector:
    """Gathers a process's events, from its start to its exit. With `most`, it keeps only so many last bytes."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self.exit: Exit | None = None
        self._output = {"stdout": bytearray(), "stderr": bytearray()}

    def add(self, event: Event) -> None:
        item = of_process(event)
        if isinstance(item, Chunk):
            self._output[item.stream] += item.data
            if self._most:
                del self._output[item.stream][: -self._most]
        elif item:
            self.exit = item

    def completed(self) -> Completed:
        if not self.exit:
            raise cut_short("the process's exit")
        return Completed(**vars(self.exit), stdout=bytes(self._output["stdout"]), stderr=bytes(self._output["stderr"]))
