"""IPython's shell, which gives cells their magics, their `!` commands and display()."""

import os
import shutil
import subprocess
import sys
import types
from collections.abc import Callable
from typing import Any

import sandpool_displays as displays
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from traitlets.config import Config

_PLAIN_TYPES = frozenset({bool, int, float, str, bytes, list, tuple, dict, set})


class _Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: "dict[str, Any]", *_: object, **__: object) -> None:
        displays.show_bundle(data)

    def clear_output(self, wait: bool = False) -> None:
        """What has been sent cannot be taken back."""


class _Formatter(DisplayFormatter):  # type: ignore[misc]
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> "tuple[dict[str, Any], dict[str, Any]]":
        bundle, metadata = super().format(obj, include, exclude)
        return {**displays.own_formats(obj), **bundle}, metadata


class Shell(InteractiveShell):  # type: ignore[misc]
    run_inner_cell: "Callable[[str], object]"

    def init_display_formatter(self) -> None:
        self.display_formatter = _Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def may_have_formats(self, value: object) -> bool:
        """To ask the formatters would run a value's __getattr__, which may change it."""
        formatters = {**self.display_formatter.formatters, "text/plain": None}.values()
        names = () if type(value) in _PLAIN_TYPES else dir(type(value))
        return any(name.startswith(("_repr_", "_ipython_display_")) for name in names) or any(
            each and (each.type_printers or each.deferred_printers) for each in formatters
        )

    def system(self, cmd: str) -> None:
        """With the cell's own streams, and no terminal between."""
        line = self.var_expand(cmd, depth=1)
        self.user_ns["_exit_code"] = subprocess.call(line, shell=True, executable=shutil.which("bash"))

    def run_cell(self, raw_cell: str, *_: object, **__: object) -> None:
        """For a magic that holds a cell, such as %%capture."""
        value = self.run_inner_cell(raw_cell)
        if value is not None:
            display(value)

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        """Some magics report an exception here and carry on, but the cell has failed. A formatter gives a tuple."""
        error = (exc_tuple or sys.exc_info())[1]
        if error and exc_tuple:
            sys.stderr.write(displays.describe(error))
        elif error:
            displays.show_exception(error)

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    def enable_matplotlib(self, gui: "str | None" = None) -> "tuple[None, str]":
        """Figures are always inline."""
        return None, "inline"

    def enable_gui(self, gui: "str | None" = None) -> None:
        """There is no screen."""


def make(cells: types.ModuleType) -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    # Policy cannot know whether a bare word is a variable or a magic.
    config.InteractiveShell.automagic = False
    config.InteractiveShell.colors = "nocolor"
    # Not under HOME, which may be the workspace.
    folder = "/tmp/.ipython"
    os.makedirs(folder, exist_ok=True)
    shell: Shell = Shell.instance(config=config, user_module=cells, ipython_dir=folder, display_pub_class=_Publisher)
    shell.set_hook(
        "show_in_pager", lambda _, data, *__, **___: print(data["text/plain"] if type(data) is dict else data)
    )
    # IPython's own would take no exit code, and refuse open(0).
    for name in ("exit", "quit", "open"):
        shell.user_ns.pop(name, None)
    return shell
