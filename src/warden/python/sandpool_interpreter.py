"""A session's lasting Python interpreter. It is the session's own process, and nothing that it says is trusted.

warden/interpreter.h has the order that comes for each cell. Five descriptors come with it here: stdin, stdout, stderr,
the display and the source.
"""

import __future__

import _signal  # type: ignore[import-not-found]
import _socket
import ast
import contextlib
import importlib.util
import linecache
import os
import site
import sys
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import sandpool_displays as displays
import sandpool_notebook as notebook

CONTROL_FD = 3
LONGEST_ORDER = 80 << 10
CO_COROUTINE = 0x80
CHECKPOINT_OPTIONS = ("save", "leave", "load", "salvage")
_AS_THEY_ARE = contextlib.nullcontext()


def _take_over_show(pyplot: Any) -> None:
    """A back end of our own would be lost to matplotlib.use()."""
    pyplot.show = displays.show_open_figures
    pyplot.Figure.show = displays.show_figure


def _show_columns_as_jupyter(pandas: Any) -> None:
    """Otherwise it fits a table to a terminal of 80 columns, by leaving most of them out."""
    pandas.set_option("display.max_columns", 20)


def _start_workers_by_fork(multiprocessing: Any) -> None:
    """As before Python 3.14. Any other worker looks for its function in __main__'s file, and cells have none."""
    if multiprocessing.get_all_start_methods()[0] == "fork":
        return
    choose = multiprocessing.set_start_method
    choose("fork")

    # Python allows one choice, and that one belongs to the cells.
    def set_start_method(method: "str | None", force: bool = False) -> None:
        choose(method, force=True)
        multiprocessing.set_start_method = choose

    multiprocessing.set_start_method = set_start_method


_ADAPTATIONS = {
    "matplotlib.pyplot": _take_over_show,
    "multiprocessing": _start_workers_by_fork,
    "pandas": _show_columns_as_jupyter,
}


class _AdaptingFinder:
    """Adapts a module to cells as it loads."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name in _ADAPTATIONS else None
        loader: Any = spec and spec.loader
        if loader:
            load = loader.exec_module

            def load_and_adapt(module: Any) -> None:
                load(module)
                with contextlib.suppress(AttributeError):  # a module of the workspace, which only has that name
                    _ADAPTATIONS[name](module)

            loader.exec_module = load_and_adapt
        return spec


def _ends_in_value(tree: Any, text: str) -> bool:
    """A semicolon after the last expression hides it."""
    if not tree.body or not isinstance(last := tree.body[-1], ast.Expr):
        return False
    return not text.split("\n")[last.end_lineno - 1].encode()[last.end_col_offset :].lstrip().startswith(b";")  # type: ignore[operator]


class Interpreter:
    def __init__(self) -> None:
        """Leaves no thread and no descriptor, so that a fork server can do this in advance."""
        self.own_module = sys.modules["__main__"]  # it must outlive its place there
        cells = sys.modules["__main__"] = types.ModuleType("__main__")
        self.space = cells.__dict__
        self.count = 0
        self.futures = 0
        self.loop: Any = None
        self.variables: Any = None
        shells = notebook.import_from_image("sandpool_shell")
        self.shell = shells and shells.make(cells)
        if self.shell:
            self.shell.run_inner_cell = self._evaluate
        sys.meta_path.insert(0, _AdaptingFinder)
        for name in _ADAPTATIONS.keys() & sys.modules.keys():
            _ADAPTATIONS[name](sys.modules[name])

    def _compile(self, tree: "ast.Module | ast.Expression", name: str) -> types.CodeType:
        flags = self.futures | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code: types.CodeType = compile(tree, name, "exec" if isinstance(tree, ast.Module) else "eval", flags)
        self.futures |= code.co_flags & __future__.annotations.compiler_flag
        return code

    def _await(self, coroutine: Any) -> object:
        """All cells share one event loop. It runs only while a cell awaits, so asyncio.run works too."""
        import asyncio

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():
                self.loop.run_until_complete(asyncio.wait([task]))

    async def _in_loop(self, code: types.CodeType) -> None:
        eval(code, self.space)

    def _evaluate(self, source: str, name: str = "<magic>") -> object:
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        tree, text = notebook.parse(source, name, self.futures)
        linecache.cache[name] = (len(text), None, text.splitlines(True), name)
        ending = ast.Expression(tree.body.pop().value) if _ends_in_value(tree, text) else None
        body = self._compile(tree, name)
        last = ending and self._compile(ending, name)
        if body.co_flags & CO_COROUTINE:
            self._await(eval(body, self.space))
        elif last and last.co_flags & CO_COROUTINE and not {"run", "run_until_complete"} & set(body.co_names):
            self._await(self._in_loop(body))  # It may make the task that the last line awaits.
        else:
            eval(body, self.space)
        value = last and eval(last, self.space)
        return self._await(value) if last and last.co_flags & CO_COROUTINE else value

    def _formats(self, value: object) -> "dict[str, object]":
        if not self.shell or not self.shell.may_have_formats(value):
            return displays.own_formats(value)
        formats: dict[str, object] = self.shell.display_formatter.format(value, exclude=["text/plain"])[0]
        return formats

    def _run_cell(self, code: bytes) -> None:
        source = importlib.util.decode_source(code)
        if self.shell:
            self.shell.execution_count = self.count
            self.shell.events.trigger("pre_execute")
            self.shell.events.trigger("pre_run_cell", types.SimpleNamespace(raw_cell=source, transformed_cell=source))
        value = self._evaluate(source, f"<cell {self.count}>")
        if value is not None:
            self.space["_"] = value
            displays.show_value(value, self._formats(value))
        if self.shell:
            self.shell.events.trigger("post_execute")
        displays.show_open_figures()

    def _serve_checkpoint(self, option: str, output: int, display: int) -> int:
        if not self.variables:
            self.variables = notebook.import_from_image("sandpool_variables").Variables(self.space, *self.at_start)
        counters = {"count": self.count, "futures": self.futures}
        code: int = self.variables.serve(option, output, display, counters)
        self.count, self.futures = counters["count"], counters["futures"]
        return code

    def _serve_cell(self, order: "list[str]", output: int, display: int, source: bytes) -> int:
        try:
            try:
                _signal.signal(_signal.SIGINT, _signal.default_int_handler)
                _, folder, option, *variables = order
                displays.wants_data = option == "data"
                if not os.fstat(display).st_mode & 0o777:  # the warden's mark on a cell that it has interrupted
                    raise KeyboardInterrupt
                if option in CHECKPOINT_OPTIONS:
                    return self._serve_checkpoint(option, output, display)
                with _surroundings(folder, variables) if folder or variables else _AS_THEY_ARE:
                    self._run_cell(source)
            finally:
                # An interrupt that comes too late for its cell must not end the interpreter.
                _signal.signal(_signal.SIGINT, lambda *_: None)
        except BaseException as error:
            if order[2] in CHECKPOINT_OPTIONS:
                return 1
            code = _report(error)
            with contextlib.suppress(Exception):
                displays.show_open_figures()
            return code
        return int(displays.has_exception())

    def serve(self) -> None:
        """Never returns."""
        control = _socket.socket(fileno=os.dup(CONTROL_FD))
        os.close(CONTROL_FD)
        os.register_at_fork(after_in_child=control.close)
        _signal.signal(_signal.SIGINT, lambda *_: None)
        own_pid = os.getpid()
        here = os.path.dirname(displays.__file__)
        sys.path[:] = ["", os.getcwd(), *(folder for folder in sys.path if folder != here), f"{here}/stand_ins"]
        sys.argv = [""]
        self.at_start = dict(self.space), sys.path[:], dict(os.environ)
        PathFinder.invalidate_caches()
        while True:
            message, extras, _, _ = control.recvmsg(LONGEST_ORDER, _socket.CMSG_SPACE(20), _socket.MSG_CMSG_CLOEXEC)
            if not extras:
                os._exit(0)
            *streams, display, file = memoryview(extras[0][2]).cast("i").tolist()
            source = os.pread(file, os.fstat(file).st_size, 0)
            os.close(file)
            order = os.fsdecode(message).split("\0")[:-2]
            is_cell = order[2] not in CHECKPOINT_OPTIONS
            # What a thread prints must not end up in a checkpoint.
            for target, fd in enumerate(streams if is_cell else (streams[0], streams[2], streams[2])):
                os.dup2(fd, target)
            output = -1 if is_cell else streams.pop(1)
            for fd in streams:
                os.close(fd)
            sys.stdin = open(0, closefd=False)  # noqa: SIM115
            _notice_user_site()
            self.count += is_cell
            code = self._serve_cell(order, output, display, source)
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            if os.getpid() != own_pid:
                os._exit(code)
            if is_cell:
                displays.send(display)
            else:
                os.close(display)
                os.close(output)
            control.send(bytes([code]))
            # For the next cell, while nobody waits: its imports then see what has been written meanwhile.
            PathFinder.invalidate_caches()


def _report(error: BaseException) -> int:
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        return (error.code or 0) & 0xFF
    with contextlib.suppress(Exception):
        displays.show_exception(error)
    return 1


@contextlib.contextmanager
def _surroundings(folder: str, variables: "list[str]") -> "Iterator[None]":
    """A run's cwd and env, for one cell."""
    with contextlib.ExitStack() as afterwards:
        for name, _, value in (each.partition("=") for each in variables):
            if name in os.environ:
                afterwards.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                afterwards.callback(os.environ.pop, name, None)
            os.environ[name] = value
        if folder:
            before = os.open(".", os.O_PATH)
            afterwards.callback(os.close, before)
            afterwards.callback(os.fchdir, before)
            os.chdir(folder)
        yield


def _notice_user_site() -> None:
    # The first `pip install` of a session makes this folder, which Python looks for only as it starts.
    if site.ENABLE_USER_SITE and site.USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        site.addsitedir(site.USER_SITE)


if __name__ == "__main__":
    Interpreter().serve()
