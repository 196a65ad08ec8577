"""What a cell shows beside its output: its value, its figures and other MIME bundles, and its exception.

The host gets pairs of texts, which run/display.h lists.
"""

import base64
import contextlib
import io
import json
import math
import sys
import traceback
import warnings
from typing import Any

MAX_VALUE = 100_000
MAX_MESSAGE = 4_000_000
MAX_FIGURES = 20
MAX_DATA_ITEMS = 100_000

wants_data = False  # whether tables, lists and charts also come as JSON
_exception: "list[tuple[str, str]]" = []
_shown: "list[tuple[str, str]]" = []
_figures: "list[Any]" = []


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}[... cut]"


def _plain(value: Any) -> object:
    """For json.dumps, where it knows no better."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def show_bundle(bundle: "dict[str, Any]", is_value: bool = False) -> None:
    _shown.append(("bundle", "value" if is_value else ""))
    for kind, content in bundle.items():
        if isinstance(content, bytes):
            _shown.append((f"text:{kind}", base64.b64encode(content).decode()))
        elif isinstance(content, str):
            _shown.append((f"text:{kind}", "".join(content.split()) if kind == "image/png" else content))
        else:
            with contextlib.suppress(TypeError, ValueError, RecursionError):
                _shown.append((f"json:{kind}", _as_json(content)))


def _data_of(value: Any) -> "dict[str, object]":
    """Only an extra, so a value that cannot be put this way loses nothing else."""
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if isinstance(value, (list, dict)) and len(value) <= MAX_DATA_ITEMS:
            return {"application/json": value}
        if "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame):
            columns = {str(name): column.tolist() for name, column in value.items() if value.size <= MAX_DATA_ITEMS}
            return {"e2b/data": columns} if columns else {}
        if is_figure(value) and (chart := __import__("e2b_charts").chart_figure_to_dict(value)):
            return {"e2b/chart": chart}
    return {}


def is_figure(value: object) -> bool:
    return "matplotlib.figure" in sys.modules and isinstance(value, sys.modules["matplotlib.figure"].Figure)


def _draw(figure: Any) -> "dict[str, object]":
    if len(_figures) == MAX_FIGURES:
        print(f"A figure was left out: a cell can show {MAX_FIGURES}.", file=sys.stderr)
        return {}
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    _figures.append(figure)
    return {"image/png": image.getvalue()}


def own_formats(value: object) -> "dict[str, object]":
    """The part of a value's bundle that needs no IPython."""
    formats = {**(_draw(value) if is_figure(value) else {}), **(_data_of(value) if wants_data else {})}
    if is_figure(value):
        value.stale = False  # type: ignore[attr-defined]
    return formats


def show_figure(figure: Any, *_: object, **__: object) -> None:
    is_blank = len(figure.get_children()) == 1  # its background
    if not is_blank and (figure.stale or figure not in _figures) and (formats := own_formats(figure)):
        show_bundle({"text/plain": repr(figure), **formats})
    sys.modules["matplotlib.pyplot"].close(figure)


def show_open_figures(*_: object, **__: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    try:
        for number in pyplot.get_fignums():
            show_figure(pyplot.figure(number))
    finally:
        pyplot.close("all")


def text_of(value: object) -> str:
    if type(value) in (list, tuple, dict, set):
        import pprint

        return _cut(pprint.pformat(value, sort_dicts=False), MAX_VALUE)
    return _cut(repr(value), MAX_VALUE)


def show_value(value: Any, formats: "dict[str, object]") -> None:
    text = text_of(value)
    _shown.append(("repr", text))
    plain = value.item() if type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0 else value
    if len(text) <= MAX_VALUE and (type(plain) in (str, int, bool) or (type(plain) is float and math.isfinite(plain))):
        _shown.append(("json", json.dumps(plain)))
    show_bundle({"text/plain": text, **formats}, is_value=True)


def _is_of_machinery(frame: traceback.FrameSummary) -> bool:
    return frame.filename.startswith("/.sandpool/") or "/IPython/core/" in frame.filename


def describe(error: BaseException) -> str:
    """The traceback as Python prints it, without the frames that only run the cell."""
    report = traceback.TracebackException.from_exception(error)
    first = next((at for at, frame in enumerate(report.stack) if frame.filename.startswith("<cell ")), 0)
    report.stack[:] = [frame for frame in report.stack[first:] if not _is_of_machinery(frame)]
    return "".join(report.format())


def show_exception(error: BaseException) -> None:
    text = describe(error)
    message = "<exception str() failed>"
    with contextlib.suppress(Exception):
        message = str(error)
    _exception[:] = [
        ("exception", type(error).__name__),
        ("message", _cut(message, MAX_MESSAGE)),
        ("traceback", _cut(text, MAX_VALUE)),
    ]
    if not wants_data:
        sys.stderr.write(f"{error.code}\n" if isinstance(error, SystemExit) else text)


def has_exception() -> bool:
    return bool(_exception)


def send(display: int) -> None:
    """The exception goes first, since the host takes only so much."""
    with contextlib.suppress(OSError), open(display, "wb") as file:
        for pair in (*_exception, *_shown):
            file.write(b"%s\0%s\0" % tuple(text.replace("\0", "\\x00").encode(errors="replace") for text in pair))
    for each in (_exception, _shown, _figures):
        each.clear()
