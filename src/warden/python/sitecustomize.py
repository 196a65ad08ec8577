"""Runs as each Python in a sandbox starts. It is compiled every time, so it stays short."""

import os
import sys


def _follow_cpu_cap() -> None:
    """Otherwise a default multiprocessing pool on a large host would start more workers than the sandbox allows."""
    cap = os.environ.get("PYTHON_CPU_COUNT", "")
    if sys.version_info < (3, 13) and cap.isdigit():
        os.cpu_count = lambda: int(cap)


def _step_aside() -> None:
    """Let the image's own sitecustomize run."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _buffered_stdout() -> object:
    """As stdout would be without -u. The old object stays whole, for the libraries that hold it."""
    io = sys.modules["_io"]
    raw = io.FileIO(1, "wb", closefd=False)
    raw.name = "<stdout>"
    stream = io.TextIOWrapper(io.BufferedWriter(raw, 1 << 16), sys.stdout.encoding, sys.stdout.errors, "\n")
    stream.mode = "w"
    return stream


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path.remove(folder)
    _follow_cpu_cap()
    if os.environ.get("SANDPOOL_HIDE_PYARROW"):
        sys.modules["pyarrow"] = None  # type: ignore[assignment]
    _step_aside()
    if os.environ.pop("SANDPOOL_FORK_SERVER", None):
        sys.path.append(folder)
        server = __import__("sandpool_fork_server")
        sys.path.remove(folder)
        server.serve_once_started(_buffered_stdout())
    elif os.environ.pop("SANDPOOL_BUFFERED", None):
        sys.stdout = sys.__stdout__ = _buffered_stdout()  # type: ignore[misc, assignment]


_start()
