"""Reports a block's imports and calls, without running it. The host gives the verdict.

stdin holds a line, and then the code. The line says "file" or "string", since only a file's coding line counts, or
for notebook code "cell" or "cell-string". It also names the calls whose first argument is wanted. stdout gets
wire/frame.h's fields: for each finding a kind, a line, a name and a list of texts, and at last "end". For plain Python
only built-in modules are imported. The grammar is that of the Python which will run the block.

A line that says "packages" gets the names of the installed ones instead.
"""

import _ast
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# As in policy/shell.h.
UNKNOWN = "\1"
HOME = "\2"
MAX_NAME = 200
MAX_STARS = 8
MAX_NESTING = 8
PR_SET_DUMPABLE = 4


def _walk(tree: _ast.AST) -> "list[_ast.AST]":
    nodes = [tree]
    for node in nodes:
        for value in node.__dict__.values():
            nodes.extend(each for each in (value if type(value) is list else [value]) if isinstance(each, _ast.AST))
    return nodes


class _Names:
    """What names stand for, as far as imports and single assignments show."""

    def __init__(self, nodes: "list[_ast.AST]") -> None:
        self.imports: "list[tuple[int, str]]" = []
        self.aliases: "dict[str, str]" = {}
        self.stars: "list[str]" = []
        self.values: "dict[str, _ast.expr]" = {}
        bindings: "dict[str, int]" = {}
        for node in nodes:
            if isinstance(node, (_ast.Import, _ast.ImportFrom)):
                self._add_import(node)
            elif isinstance(node, _ast.Assign) and isinstance(node.targets[0], _ast.Name):
                self.values[node.targets[0].id] = node.value
            elif isinstance(node, _ast.Name) and isinstance(node.ctx, _ast.Store):
                bindings[node.id] = bindings.get(node.id, 0) + 1
            elif isinstance(node, _ast.arg):
                bindings[node.arg] = 2
        self.values = {name: value for name, value in self.values.items() if bindings[name] == 1}

    def _add_import(self, node: "_ast.Import | _ast.ImportFrom") -> None:
        package = getattr(node, "module", None)
        for alias in node.names:
            full = package if alias.name == "*" else f"{package}.{alias.name}" if package else alias.name
            self.imports.append((node.lineno, full or ""))
            if alias.name == "*":
                self.stars.append(full or "")
            elif alias.asname or package:
                self.aliases[alias.asname or alias.name] = full or ""

    def dotted(self, node: "_ast.expr", depth: int = 0) -> str:
        """With UNKNOWN at the start where the first part is no name."""
        if depth > 16:
            return UNKNOWN
        if isinstance(node, _ast.Attribute):
            return f"{self.dotted(node.value, depth + 1)}.{node.attr}"
        if isinstance(node, _ast.Name):
            value = self.values.get(node.id)
            meant = self.dotted(value, depth + 1) if value else UNKNOWN
            return self.aliases.get(node.id, node.id if meant[0] == UNKNOWN else meant)
        if isinstance(node, _ast.Call) and node.args:
            called = self.dotted(node.func, depth + 1)
            if called in ("__import__", "importlib.import_module"):
                return self.literal(node.args[0], depth + 1) or UNKNOWN
        return UNKNOWN

    def literal(self, node: "_ast.expr", depth: int = 0) -> str:
        """With UNKNOWN for each part that is not literal."""
        if depth > 16:
            return UNKNOWN
        if isinstance(node, _ast.Constant) and isinstance(node.value, (str, bytes)):
            return node.value if isinstance(node.value, str) else node.value.decode(errors="replace")
        if isinstance(node, _ast.Name) and node.id in self.values:
            return self.literal(self.values[node.id], depth + 4)
        if isinstance(node, _ast.JoinedStr):
            return "".join(self.literal(part, depth + 4) for part in node.values)
        if isinstance(node, _ast.FormattedValue):
            return self.literal(node.value, depth + 4)
        if isinstance(node, _ast.BinOp) and isinstance(node.op, _ast.Add):
            return self.literal(node.left, depth + 1) + self.literal(node.right, depth + 1)
        if isinstance(node, _ast.Subscript) and self.dotted(node.value, depth + 1) == "os.environ":
            return HOME if self.literal(node.slice, depth + 4) == "HOME" else UNKNOWN
        if isinstance(node, _ast.Call):
            called = self.dotted(node.func, depth + 1)
            reads_variable = called in ("os.getenv", "os.environ.get") and node.args
            if called == "pathlib.Path.home" or (reads_variable and self.literal(node.args[0], depth + 4) == "HOME"):
                return HOME
            if isinstance(node.func, _ast.Attribute) and node.func.attr == "split" and not node.args:
                return self.literal(node.func.value, depth + 1)
            if len(node.args) == 1 and called in ("shlex.split", "pathlib.Path", "os.path.expanduser"):
                text = self.literal(node.args[0], depth + 1)
                return HOME + text[1:] if called.endswith("expanduser") and text[:2] in ("~", "~/") else text
            if called == "compile" and node.args:
                return self.literal(node.args[0], depth + 1)
        return UNKNOWN

    def first_argument(self, call: _ast.Call) -> "list[str]":
        named = [each.value for each in call.keywords if each.arg in ("args", "command", "cmd", "name", "path")]
        for node in [*call.args, *named][:1]:
            value = self.values.get(node.id, node) if isinstance(node, _ast.Name) else node
            return [
                self.literal(each) for each in (value.elts if isinstance(value, (_ast.List, _ast.Tuple)) else [value])
            ]
        return []


def _text(text: str) -> bytes:
    return text.replace("\0", UNKNOWN).encode(errors="replace") + b"\0"


def _finding(kind: str, line: int, name: str, words: "list[str]") -> bytes:
    name = name if len(name) <= MAX_NAME else f"{name[:100]}.{name[-100:]}"
    return b"".join(
        [_text(kind), line.to_bytes(8, "big"), _text(name), len(words).to_bytes(8, "big"), *map(_text, words)]
    )


def _own_module(name: str) -> "Any":
    sys.path.append(os.path.dirname(__file__))
    return __import__(name)


def _mentions_shell(node: _ast.AST) -> bool:
    return (getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "name", None)) == "get_ipython"


def _inner_nodes(kind: str, text: str, line: int) -> "list[_ast.AST]":
    try:
        nodes = _walk(_parse("cell-string" if kind == "cell" else "string", text.encode(errors="replace")))
    except SyntaxError:
        return []
    for node in nodes:
        node.lineno = line  # type: ignore[attr-defined]
    return nodes


def _open_magics(nodes: "list[_ast.AST]") -> "list[bytes]":
    """Adds the Python inside magics to the nodes, since it shares the cell's names. Gives a finding for their shell
    code, and for each use of IPython that cannot be judged."""
    found, understood, names, layer = [], set(), _Names(nodes), nodes[:]
    for _ in range(MAX_NESTING):
        inner = []
        for node in layer:
            method = node.func if isinstance(node, _ast.Call) else None
            shell = method.value if isinstance(method, _ast.Attribute) else None
            if isinstance(node, _ast.Call) and isinstance(shell, _ast.Call) and _mentions_shell(shell.func):
                understood.add(shell.func)
                arguments = [] if node.keywords else [names.literal(each) for each in node.args]
                for kind, text in _own_module("sandpool_magics").pieces(getattr(method, "attr", ""), arguments):
                    if kind in ("cell", "python"):
                        inner += _inner_nodes(kind, text if kind == "cell" else text.lstrip(" \t"), node.lineno)
                    else:
                        found.append(_finding("magic", node.lineno, kind, [text]))
            elif _mentions_shell(node) and node not in understood:
                found.append(_finding("magic", getattr(node, "lineno", 1), "unchecked", ["get_ipython"]))
        if not (layer := inner):
            return found
        nodes += inner
    raise RecursionError


def _parse(origin: str, code: bytes) -> _ast.AST:
    if origin.startswith("cell"):
        text = __import__("importlib.util").util.decode_source(code) if origin == "cell" else code.decode()
        return _own_module("sandpool_notebook").parse(text, "block")[0]  # type: ignore[no-any-return]
    return compile(code if origin == "file" else code.decode(), "block", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def _findings(tree: _ast.AST, wanted: "list[str]", is_cell: bool) -> "list[bytes]":
    nodes = _walk(tree)
    found = _open_magics(nodes) if is_cell else []
    names = _Names(nodes)
    found += [_finding("import", line, name, []) for line, name in names.imports]
    for node in nodes:
        if isinstance(node, _ast.Call):
            called = names.dotted(node.func)
            # The name as written too: a later binding may have hidden what it stood for.
            meanings = {called, getattr(node.func, "id", called)}
            if called.startswith(("builtins.", "__builtins__.")):
                meanings.add(called.partition(".")[2])
            if "." not in called:
                meanings.update(f"{module}.{called}" for module in names.stars[:MAX_STARS])
            for name in sorted(meanings):
                found.append(_finding("call", node.lineno, name, names.first_argument(node) if name in wanted else []))
        elif isinstance(node, (_ast.Name, _ast.Attribute, _ast.Constant)):
            word = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "value", None)
            if isinstance(word, str) and word.startswith("__"):
                found.append(_finding("dunder", node.lineno, word, []))
    return found


def _packages() -> bytes:
    folders = [folder for folder in sys.path if folder.endswith("-packages") and os.path.isdir(folder)]
    entries = [entry for folder in folders for entry in os.listdir(folder) if entry.endswith(".dist-info")]
    return ", ".join(sorted(entry[: -len(".dist-info")].replace("-", " ") for entry in entries)).encode()


def report() -> None:
    """Never returns. An exception leaves the report unfinished, which is a refusal."""
    try:
        with open(0, "rb") as question, open(1, "wb") as answer:
            origin, *wanted = question.readline().decode().split()
            if origin == "packages":
                answer.write(_packages())
                return
            sys.setrecursionlimit(5000)
            try:
                tree = _parse(origin, question.read())
            except SyntaxError:
                pass  # None of it can run, and the interpreter will say why.
            else:
                answer.writelines(_findings(tree, wanted, origin.startswith("cell")))
            answer.write(_text("end"))
    finally:
        os._exit(0)


if __name__ == "__main__":
    try:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, ctypes.c_ulong(0))
    finally:
        report()
