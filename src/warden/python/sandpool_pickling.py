"""Pickling what cells define, which has no module to be imported from.

Checkpoints name this module and its make_ and fill_ functions, so those keep their names and their arguments.
"""

import collections
import contextlib
import copyreg
import functools
import gc
import importlib
import importlib.util
import io
import linecache
import marshal
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, ClassVar

import sandpool_notebook as notebook

_cloudpickle = notebook.import_from_image("cloudpickle")
_Base: Any = _cloudpickle.Pickler if _cloudpickle else pickle.Pickler
_CACHED_FUNCTION = type(functools.cache(len))
_FUNCTION_STATE = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_TOP_LEVEL_AWAIT = 0x2000


def _codes_in(code: types.CodeType) -> "Iterator[types.CodeType]":
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _codes_in(each)


def make_code(magic: bytes, bytecode: bytes, file: str, name: str, line: int, free: "tuple[str, ...]") -> Any:
    """Another version of Python compiles the cell again."""
    if magic == importlib.util.MAGIC_NUMBER:
        return marshal.loads(bytecode)
    cell = compile("".join(linecache.getlines(file) if file.startswith("<") else []), file, "exec", _TOP_LEVEL_AWAIT)
    (found,) = (
        each for each in _codes_in(cell) if (each.co_name, each.co_firstlineno, each.co_freevars) == (name, line, free)
    )
    return found


def make_function(code: types.CodeType, module: types.ModuleType, closure: Any) -> types.FunctionType:
    return types.FunctionType(code, vars(module), closure=closure)


def make_cached(function: Any, parameters: "dict[str, Any]") -> Any:
    return functools.lru_cache(**parameters)(function)


def make_cell() -> types.CellType:
    return types.CellType()


def make_closed_file(name: str, mode: str) -> Any:
    with open(name, mode, opener=lambda *_: os.open(os.devnull, os.O_RDWR)) as file:
        return file


def make_bare(kind: Any, arguments: "tuple[object, ...]") -> Any:
    return kind.__new__(kind, *arguments)


def make_view(base: Any, shape: Any, dtype: Any, offset: int, strides: Any, is_writable: bool) -> Any:
    view = type(base)(shape, dtype, base, offset, strides)
    view.flags.writeable &= is_writable
    return view


def fill_attributes(target: object, attributes: "dict[str, object]") -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _is_importable(thing: Any) -> bool:
    module = getattr(thing, "__module__", None) or "__main__"
    names = getattr(thing, "__qualname__", "").split(".")
    found = functools.reduce(lambda above, name: getattr(above, name, None), names, sys.modules.get(module))
    return module != "__main__" and found is thing


def _with_attributes(make: "Callable[..., object]", arguments: object, attributes: "dict[str, object]") -> Any:
    return make, arguments, attributes, None, None, fill_attributes


def _reduce_without_init(thing: Any) -> Any:
    """The reducers of defaultdict and of exceptions call __init__ with arguments that a subclass may not take."""
    kind: Any = type(thing)
    if kind.__reduce_ex__ is not object.__reduce_ex__ or kind in copyreg.dispatch_table:
        return NotImplemented
    if kind.__reduce__ is collections.defaultdict.__reduce__ and hasattr(thing, "__dict__"):
        state = vars(thing) | {"default_factory": thing.default_factory}
        return make_bare, (kind, ()), state, None, iter(dict.items(thing)), fill_attributes
    if kind.__reduce__ is BaseException.__reduce__ and isinstance(kind.__init__, types.FunctionType):
        return make_bare, (kind, thing.args), vars(thing)
    return NotImplemented


def _views_among(values: "Iterable[Any]") -> "dict[int, Any]":
    """Reducers, by id, for numpy's variables that share their memory with another.

    Arrays inside other objects are copied: pandas would write to memory that it no longer knew to be shared.
    """
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    families = collections.defaultdict(list)
    for each in {id(each): each for each in values if type(each) is array}.values():
        families[id(each.base if type(each.base) is array else each)].append(each)
    found = {}
    for view in (each for family in families.values() if len(family) > 1 for each in family):
        base = view.base
        if type(base) is array and base.flags.forc and base.dtype.kind in "biufcSU" and view.size:
            offset = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            found[id(view)] = make_view, (base, view.shape, view.dtype, offset, view.strides, view.flags.writeable)
    return found


class Pickler(_Base):  # type: ignore[misc]
    """cloudpickle would give each function a copy of its globals, which would miss all later assignments."""

    def __init__(self, file: BinaryIO, cell_names: "set[str]", variables: "Iterable[object]" = ()) -> None:
        """Adds to `cell_names` the files of the code that it pickles."""
        super().__init__(file, protocol=5)
        self.cell_names = cell_names
        self.views = _views_among(variables)

    def _reduce_function(self, function: types.FunctionType) -> Any:
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if not module or vars(module) is not function.__globals__:
            return super().reducer_override(function) if _cloudpickle else NotImplemented
        attributes = {name: getattr(function, name) for name in _FUNCTION_STATE}
        with contextlib.suppress(NameError):
            attributes["__annotations__"] = function.__annotations__
        return _with_attributes(make_function, (function.__code__, module, function.__closure__), attributes)

    def reducer_override(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is types.FunctionType:
            return NotImplemented if _is_importable(thing) else self._reduce_function(thing)
        if kind is types.CodeType:
            self.cell_names.add(thing.co_filename)
            place = thing.co_filename, thing.co_name, thing.co_firstlineno, thing.co_freevars
            return make_code, (importlib.util.MAGIC_NUMBER, marshal.dumps(thing), *place)
        if kind is types.CellType:
            with contextlib.suppress(ValueError):
                return _with_attributes(make_cell, (), {"cell_contents": thing.cell_contents})
            return make_cell, ()
        if kind is _CACHED_FUNCTION and not _is_importable(thing):
            return make_cached, (thing.__wrapped__, thing.cache_parameters())
        if issubclass(kind, types.ModuleType) and sys.modules.get(name := thing.__name__) is thing:
            return importlib.import_module, (name,)
        if kind is functools.cached_property:
            return _with_attributes(kind, (thing.func,), {"attrname": thing.attrname})
        if kind in _FILES and thing.closed and isinstance(thing.name, str):
            return make_closed_file, (thing.name, thing.mode)
        # Either would come back as a copy in memory, which passes for the file.
        if (kind is io.TextIOWrapper and thing not in (sys.stdout, sys.stderr)) or (
            kind.__name__ == "memmap" and thing.mode in ("r+", "w+")
        ):
            raise pickle.PicklingError("an open file")
        if id(thing) in self.views:
            return self.views[id(thing)]
        if issubclass(kind, (collections.defaultdict, BaseException)):
            return _reduce_without_init(thing)
        if _cloudpickle:
            return super().reducer_override(thing)
        if issubclass(kind, type) and thing.__module__ == "__main__":
            raise pickle.PicklingError("a class of a cell needs cloudpickle")
        return NotImplemented


class _Missing:
    """Stands in for what could not be loaded, and takes any part in the rest of the pickle."""

    def __call__(self, *_: object) -> "_Missing":
        return _Missing()

    def __setitem__(self, *_: object) -> None:
        pass

    def extend(self, _: object) -> None:
        pass


def _tolerant(opcode: bytes, operands: int, has_result: bool) -> "Callable[[Any], None]":
    plain = pickle._Unpickler.dispatch[opcode[0]]

    def step(self: Any) -> None:
        below, taken = len(self.stack) - operands, self.stack[-operands:]
        try:
            plain(self)
        except Exception:
            self.stack[below:] = [_Missing()] if has_result else taken[:1]
            self.spoiled.append(self.stack[-1])
        # A state setter's call spoils its target, which is its first argument.
        if opcode == pickle.REDUCE and isinstance(self.stack[-1], _Missing) and "setstate" in repr(taken[0]):
            self.spoiled.extend(taken[1][:1])

    return step


class Salvager(pickle._Unpickler):
    """Goes on past what the image can no longer import or build. It is written in Python, and so is slow."""

    dispatch: ClassVar[Any] = {
        **pickle._Unpickler.dispatch,
        pickle.STACK_GLOBAL[0]: _tolerant(pickle.STACK_GLOBAL, 2, True),
        pickle.REDUCE[0]: _tolerant(pickle.REDUCE, 2, True),
        pickle.NEWOBJ[0]: _tolerant(pickle.NEWOBJ, 2, True),
        pickle.NEWOBJ_EX[0]: _tolerant(pickle.NEWOBJ_EX, 3, True),
        pickle.BUILD[0]: _tolerant(pickle.BUILD, 2, False),
    }

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.spoiled: list[object] = []

    def is_whole(self, value: object) -> bool:
        spoiled = set(map(id, self.spoiled))
        seen = {id(getattr(module, "__dict__", None)) for module in list(sys.modules.values())}
        waiting = [value]
        while waiting:
            each = waiting.pop()
            if id(each) in spoiled or type(each) is _Missing:
                return False
            if id(each) not in seen and not (isinstance(each, type) and _is_importable(each)):
                seen.add(id(each))
                waiting += gc.get_referents(each)
        return True
