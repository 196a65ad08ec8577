"""A session's lasting interpreter. It is the session's own process, and nothing that it says is trusted.

For each cell the warden sends a file's path, a folder or nothing, and variables, with a NUL between each two. Four
descriptors come with that: stdin, stdout, stderr and the display. The display gets
pairs of texts, each ended by a NUL: "repr" and "json" for the last expression's value, and "png" for each figure. The
answer is one byte, the exit code.
"""

import _socket
import ast
import base64
import contextlib
import io
import json
import linecache
import math
import os
import signal
import site
import sys
import traceback
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

CONTROL_FD = 3
MAX_VALUE = 100_000
MAX_FIGURES = 20
LONGEST_ORDER = 80 << 10
CO_COROUTINE = 0x80

_shown: "list[tuple[str, str]]" = []


def _show_figures(*_: object, **__: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    try:
        for number in pyplot.get_fignums():
            _show_figure(pyplot.figure(number))
    finally:
        pyplot.close("all")


def _show_figure(figure: Any, *_: object, **__: object) -> None:
    if len(_shown) < MAX_FIGURES:
        image = io.BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")
        _shown.append(("png", base64.b64encode(image.getvalue()).decode()))
    else:
        print(f"A figure was left out: a cell can show {MAX_FIGURES}.", file=sys.stderr)
    sys.modules["matplotlib.pyplot"].close(figure)


def _take_over_show(pyplot: Any) -> None:
    """A back end of our own would be lost to matplotlib.use()."""
    pyplot.show = _show_figures
    pyplot.Figure.show = _show_figure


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


_ADAPTATIONS = {"matplotlib.pyplot": _take_over_show, "multiprocessing": _start_workers_by_fork}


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
                _ADAPTATIONS[name](module)

            loader.exec_module = load_and_adapt
        return spec


def _show_value(value: object) -> None:
    if type(value) in (list, tuple, dict, set):
        import pprint

        text = pprint.pformat(value, sort_dicts=False)
    else:
        text = repr(value)
    _shown.append(("repr", text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}[... cut]"))
    plain = value.item() if type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0 else value  # type: ignore[attr-defined]
    if len(text) <= MAX_VALUE and (type(plain) in (str, int, bool) or (type(plain) is float and math.isfinite(plain))):
        _shown.append(("json", json.dumps(plain)))


def _evaluate(tree: "ast.Module | ast.Expression", name: str, space: "dict[str, Any]") -> object:
    code = compile(tree, name, "exec" if isinstance(tree, ast.Module) else "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    value = eval(code, space)
    if code.co_flags & CO_COROUTINE:
        import asyncio

        return asyncio.run(value)
    return value


def _run_cell(path: str, name: str, space: "dict[str, Any]") -> None:
    with open(path, "rb") as file:
        source = file.read()
    linecache.cache[name] = (len(source), None, source.decode(errors="replace").splitlines(True), name)
    # From bytes, as policy's parser reads it.
    tree: Any = compile(source, name, "exec", ast.PyCF_ONLY_AST)
    ends_in_value = tree.body and isinstance(tree.body[-1], ast.Expr) and not source.rstrip().endswith(b";")
    last = tree.body.pop() if ends_in_value else None
    _evaluate(tree, name, space)
    value = _evaluate(ast.Expression(last.value), name, space) if last else None
    _show_figures()
    if value is not None:
        space["_"] = value
        _show_value(value)


def _report(error: BaseException) -> int:
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        return (error.code or 0) & 0xFF
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    with contextlib.suppress(Exception):
        if isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        else:
            traceback.print_exception(type(error), error, frames)
    return 1


def _serve_cell(order: bytes, name: str, display: int, space: "dict[str, Any]") -> int:
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if not os.fstat(display).st_mode & 0o777:  # the warden's mark on a cell that it has interrupted
                raise KeyboardInterrupt
            path, folder, *variables = os.fsdecode(order).split("\0")
            with _surroundings(folder, variables):
                _run_cell(path, name, space)
        finally:
            # An interrupt that comes too late for its cell must not end the interpreter.
            signal.signal(signal.SIGINT, lambda *_: None)
    except BaseException as error:
        code = _report(error)
        with contextlib.suppress(Exception):
            _show_figures()
        return code
    return 0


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
            sys.path.insert(0, folder)
            afterwards.callback(lambda: folder in sys.path and sys.path.remove(folder))  # type: ignore[func-returns-value]
        yield


def _notice_new_modules() -> None:
    PathFinder.invalidate_caches()
    # The first `pip install` of a session makes this folder, which Python looks for only as it starts.
    if site.ENABLE_USER_SITE and site.USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        site.addsitedir(site.USER_SITE)


def main() -> None:
    control = _socket.socket(fileno=os.dup(CONTROL_FD))
    os.close(CONTROL_FD)
    os.register_at_fork(after_in_child=control.close)
    signal.signal(signal.SIGINT, lambda *_: None)
    own_pid = os.getpid()
    own_module = sys.modules["__main__"]  # noqa: F841 (it must outlive its place there)
    cells = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path[0], sys.argv = os.getcwd(), [""]
    sys.path.append(os.path.join(os.path.dirname(__file__), "stand_ins"))
    sys.meta_path.insert(0, _AdaptingFinder)
    for name in _ADAPTATIONS.keys() & sys.modules.keys():
        _ADAPTATIONS[name](sys.modules[name])
    count = 0
    while True:
        order, extras, _, _ = control.recvmsg(LONGEST_ORDER, _socket.CMSG_SPACE(16), _socket.MSG_CMSG_CLOEXEC)
        if not extras:
            os._exit(0)
        *streams, display = memoryview(extras[0][2]).cast("i").tolist()
        for target, fd in enumerate(streams):
            os.dup2(fd, target)
            os.close(fd)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        _notice_new_modules()
        count += 1
        code = _serve_cell(order, f"<cell {count}>", display, cells.__dict__)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != own_pid:
            os._exit(code)
        with contextlib.suppress(OSError), open(display, "wb") as file:
            for kind, text in _shown:
                file.write(b"%s\0%s\0" % (kind.encode(), text.replace("\0", "\\x00").encode(errors="replace")))
        _shown.clear()
        control.send(bytes([code]))


main()
