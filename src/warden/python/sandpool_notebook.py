"""Reading a cell. The interpreter and policy's inspector both go through here, and so they see the same code."""

import _ast
import importlib
import os
import sys
from typing import Any


def import_from_image(name: str) -> Any:
    """None if the image lacks it. A session's own copy does not count, since the inspector would not see it."""
    whole = sys.path[:]
    sys.path[:] = [folder for folder in whole if not os.access(folder or ".", os.W_OK)] + [os.path.dirname(__file__)]
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
    finally:
        sys.path[:] = whole


def parse(source: str, name: str, flags: int = 0) -> "tuple[Any, str]":
    """Gives the tree and its text. Valid Python is never transformed."""
    try:
        return compile(source, name, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True), source
    except SyntaxError:
        transformers = import_from_image("IPython.core.inputtransformer2")
        if transformers is None:
            raise
    source = transformers.TransformerManager().transform_cell(source)
    try:
        return compile(source, name, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True), source
    except SyntaxError as error:
        if (error.text or "").lstrip().startswith("pip install "):
            error.msg = "a magic needs its %"
        raise
