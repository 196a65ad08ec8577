"""An interpreter's part of a checkpoint: two pickles, of its surroundings and then of its variables."""

import contextlib
import importlib
import io
import linecache
import mmap
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

import sandpool_pickling as pickling

# The loaded part of stdin is given up in steps of this size, so that a large value is never in memory twice.
STEP = 4 << 20


class _Nowhere:
    def write(self, _: object) -> None:
        pass


class _SpentInput(io.FileIO):
    def __init__(self) -> None:
        super().__init__(0, closefd=False)
        self.view = mmap.mmap(0, 0)
        self.freed = 0

    def readinto(self, room: Any) -> "int | None":
        count = super().readinto(memoryview(room)[:STEP])
        while self.tell() - self.freed >= STEP:
            with contextlib.suppress(OSError):  # gVisor cannot, which costs only memory
                self.view.madvise(mmap.MADV_REMOVE, self.freed, STEP)
            self.freed += STEP
        return count


def _in_a_fork(work: "Callable[[], None]") -> bool:
    """Pickle's memo can take as much memory as the variables do, and the kernel kills the largest process."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = os.fork()
    if child == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    try:
        return os.waitpid(child, 0)[1] == 0
    except KeyboardInterrupt:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise


class Variables:
    def __init__(
        self, space: "dict[str, Any]", own: "dict[str, Any]", path: "list[str]", environment: "dict[str, str]"
    ) -> None:
        """The last three are as they were before the first cell."""
        self.space = space
        self.own = own
        self.path = path
        self.environment = environment
        self.imports: set[str] = set()

    def _submodules(self, values: "dict[str, Any]") -> "list[str]":
        """`import a.b` leaves only `a` among the variables."""
        cells = "".join("".join(each[2]) for name, each in list(linecache.cache.items()) if name.startswith("<cell"))  # type: ignore[misc]
        packages = tuple(f"{each.__name__}." for each in values.values() if isinstance(each, type(sys)))
        self.imports.update(name for name in list(sys.modules) if name.startswith(packages) and name in cells)
        return sorted(self.imports)

    def _surroundings(self, values: "dict[str, Any]", cell_names: "set[str]") -> "dict[str, Any]":
        folder = None
        with contextlib.suppress(OSError):
            folder = os.getcwd()
        names = os.environ.keys() | self.environment.keys()
        return {
            "folder": folder,
            "path": [(at, each) for at, each in enumerate(sys.path) if type(each) is str and each not in self.path],
            "environment": {name: os.getenv(name) for name in names if os.getenv(name) != self.environment.get(name)},
            "imports": self._submodules(values),
            "cells": {name: linecache.getlines(name) for name in cell_names if name.startswith("<")},
        }

    def _save(self, out: int, counters: "dict[str, int]") -> "list[str]":
        """Gives the names that cannot be pickled. A trial finds them, since what has been sent cannot be taken back."""
        values = {
            name: value
            for name, value in list(self.space.items())
            if self.own.get(name, self) is not value and name not in ("__builtins__", "__warningregistry__")
        }
        cell_names: set[str] = set()

        def can_be_pickled(value: object) -> bool:
            with contextlib.suppress(Exception, SystemExit):
                pickling.Pickler(_Nowhere(), cell_names).dump(value)  # type: ignore[arg-type]
                return True
            return False

        with warnings.catch_warnings(), open(out, "wb", 1 << 16, closefd=False) as file:
            warnings.simplefilter("ignore")
            lost = [] if can_be_pickled(values) else [name for name in values if not can_be_pickled(values[name])]
            for name in lost:
                del values[name]
            pickle.dump(self._surroundings(values, cell_names) | counters, file, 5)
            pickling.Pickler(file, cell_names, values.values()).dump(values)
        return lost

    def _enter(self, surroundings: "dict[str, Any]") -> None:
        with contextlib.suppress(OSError, TypeError):
            os.chdir(surroundings["folder"])
        for at, folder in surroundings["path"]:
            sys.path.insert(at, folder)
        for name, value in surroundings["environment"].items():
            os.environ.pop(name, None) if value is None else os.environ.__setitem__(name, value)
        for name, lines in surroundings["cells"].items():
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        self.imports.update(surroundings["imports"])
        for name in surroundings["imports"]:
            with contextlib.suppress(Exception):
                importlib.import_module(name)

    def _load(self, salvages: bool, counters: "dict[str, int]") -> "list[str]":
        """Fills `counters` in. Gives the names that cannot be loaded, or without `salvages` raises."""
        source = _SpentInput()
        with source.view, io.BufferedReader(source, 1 << 16) as file:
            surroundings = pickle.load(file)
            self._enter(surroundings)
            counters.update({name: surroundings[name] for name in counters})
            salvager = pickling.Salvager(file) if salvages else None
            values = (salvager or pickle.Unpickler(file)).load()
        os.ftruncate(0, 0)
        lost = [name for name in values if salvager and not salvager.is_whole(values[name])]
        self.space.update({name: value for name, value in values.items() if name not in lost})
        return lost

    def serve(self, option: str, output: int, display: int, counters: "dict[str, int]") -> int:
        """Gives the exit code of wire/protocol.h, and names on the display the variables that it left out."""

        def work() -> None:
            lost = (
                self._save(output, counters)
                if option in ("save", "leave")
                else self._load(option == "salvage", counters)
            )
            os.write(display, "".join(f"{name}\0" for name in lost if name != "_").encode(errors="replace"))

        if option != "save":
            work()
            return 0
        has_threads = len(sys._current_frames()) > 1
        return 1 if not _in_a_fork(work) else 2 if has_threads else 0
