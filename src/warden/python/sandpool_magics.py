"""For policy's inspector: the code that a cell's magics and `!` commands hold.

IPython turns each of them into a call on get_ipython(), with literal texts.
"""

import re
import string
from collections.abc import Iterator
from typing import Tuple  # noqa: UP035

UNKNOWN = "\1"

# Each with the options that take a value.
_PYTHON = {"time": "", "timeit": "nrpv", "prun": "lsTD"}
_SHELL_LINES = {"sx", "system", "!"}
_SHELL_BODIES = {"bash", "sh", *_SHELL_LINES}
_PYTHON_PROGRAMS = {"python", "python3"}
# Those that run the program of their own name.
_COMMANDS = {"pip", "uv", "conda", "mamba", "micromamba", "cat", "cp", "ls", "mkdir", "mv", "rm", "rmdir"}
_INERT = {"html", "javascript", "js", "latex", "markdown", "svg", "pwd", "who", "whos", "who_ls", "lsmagic", "pinfo"}

Piece = Tuple[str, str]  # noqa: UP006 (for Python 3.8)
# The first is "python", "cell", "bash", "sh" or "unchecked", and its text


def _expansions(line: str) -> "Iterator[Piece]":
    """IPython evaluates what stands in braces."""
    try:
        for _, field, form, _ in string.Formatter().parse(line):
            if field:
                yield "python", field
            if field and form:
                yield "python", f"{field}:{form}"
    except ValueError:
        return


def _shell_line(line: str) -> "Iterator[Piece]":
    """IPython fills in the cell's variables, or if one is missing, leaves the whole line as it is."""
    yield from _expansions(line)
    yield "bash", line
    filled = re.sub(r"\{.*\}|\$[\w.]+", UNKNOWN, line.replace("{{", "\0").replace("$$", "\2"))
    if filled != line:
        yield "bash", filled.replace("\0", "{").replace("}}", "}").replace("\2", "$")


def _statement(name: str, line: str) -> "Iterator[Piece]":
    """What follows the options. IPython may fill a variable in first."""
    with_value = rf"-[a-zA-Z]*?[{_PYTHON[name]}]\s*[\w./]+|" if _PYTHON[name] else ""
    rest = re.sub(rf"^(?:\s*(?:{with_value}--?[a-zA-Z][a-zA-Z-]*)(?!\S))*\s*", "", line)
    yield "cell", rest
    if (rest.startswith("-") and name != "time") or re.search(r"[{$]", line):
        yield "unchecked", f"%{name} with '{{', '$' or such options in its line"


def _magic(name: str, line: str, body: "str | None") -> "Iterator[Piece]":
    yield from _expansions(line)
    if name == "script" and line.strip() in _SHELL_BODIES | _PYTHON_PROGRAMS:
        name, line = line.strip(), ""
    if name in _PYTHON:
        yield from _statement(name, line)
        yield "cell", body or ""
    elif name == "capture":
        yield "cell", body or ""
    elif name in _SHELL_LINES or (name in _COMMANDS and body is None):
        yield from _shell_line(f"{name} {line}" if name in _COMMANDS else f"{line}\n{body or ''}")
    elif name in _SHELL_BODIES | _PYTHON_PROGRAMS and body is not None:
        language = name if name in _SHELL_BODIES else "python"
        yield language, body
        if line.strip():
            yield from _shell_line(f"{name} {line}")
    elif name == "config":
        yield "python", f"config.{line}"
    elif name not in _INERT and not (name == "matplotlib" and re.fullmatch(r"\w*", line.strip())):
        yield "unchecked", f"{'%' if body is None else '%%'}{name}"


def pieces(method: str, arguments: "list[str]") -> "Iterator[Piece]":
    """For a call of that method of the shell. UNKNOWN stands for each part of an argument that is not literal."""
    if method in ("system", "getoutput") and len(arguments) == 1:
        yield from _shell_line(arguments[0])
    elif (method, len(arguments)) in (("run_line_magic", 2), ("run_cell_magic", 3)):
        yield from _magic(arguments[0], arguments[1], arguments[2] if len(arguments) == 3 else None)
        if UNKNOWN in "".join(arguments):
            yield "unchecked", "a magic that is made at run time"
    else:
        yield "unchecked", f"get_ipython().{method}"
