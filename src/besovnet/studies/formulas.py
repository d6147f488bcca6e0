"""Reads a function from text: a built-in name, a formula in x, or a function in a Python file."""

import ast
import dataclasses
import difflib
import re
import runpy
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from besovnet.errors import InputError
from besovnet.studies.functions import FUNCTIONS, KnownFunction
from besovnet.theory.user_functions import inputs_of

_LONGEST_FORMULA = 2000
_INPUT = re.compile(r"x([1-9]\d?)?")
_CONSTANTS = {"pi": np.pi, "e": np.e}
_UNARY = ["abs", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "sign", "floor"]
_CALLS: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in _UNARY},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("where", 3): np.where,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def read_function(
    text: str,
    *,
    d: int | None = None,
    s: float | None = None,
    p: float | None = None,
    s_by_input: tuple[float, ...] | None = None,
) -> KnownFunction:
    """The function that `text` names, with d, s, p and each input's s where they are given.

    `text` is a built-in name, a formula such as "abs(x - 0.5)^0.3" or "x1 * x2", or
    "FILE.py:NAME". A formula is never run as Python; the file is.
    """
    if text.strip().lower() in FUNCTIONS:
        function = FUNCTIONS[text.strip().lower()]
    elif re.search(r"\.py(:\w*)?$", text):
        function = _from_file(text, d)
    else:
        function = _from_formula(text.strip(), d)
    inputs_of(function, d)  # This refuses a d that contradicts the function.
    if s is None and s_by_input is None and p in (None, function.p):
        return function
    # The function's declared smoothness was for another Besov class, so none of it is kept.
    p = function.p if p is None else p
    return dataclasses.replace(function, s=s, p=p, s_by_input=s_by_input)


def _from_file(text: str, d: int | None) -> KnownFunction:
    file, _, name = text.rpartition(".py")
    path, name = Path(file + ".py"), name.removeprefix(":")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        found = runpy.run_path(str(path)).get(name)
    except Exception as error:
        raise InputError(f"Running {path} raised {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{path} defines no function {name!r}. Name one, as in {path}:f.")
    if isinstance(found, KnownFunction):
        return found
    return KnownFunction(found, inputs_of(found, d), name=name)


def _from_formula(text: str, d: int | None) -> KnownFunction:
    if len(text) > _LONGEST_FORMULA:
        raise InputError("The formula is too long. Put it in a file, and pass FILE.py:NAME.")
    try:
        tree = ast.parse(text.replace("^", "**"), mode="eval").body
        names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
        used = max((int(name[1:] or 1) for name in names if _INPUT.fullmatch(name)), default=1)
        with np.errstate(all="ignore"):
            _evaluate(tree, np.full((1, used), 0.5))
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        close = difflib.get_close_matches(text.lower(), FUNCTIONS, n=1)
        guess = f"Did you mean {close[0]}? " if close else ""
        raise InputError(
            f"{text!r} is not a built-in function, and not a formula ({reason}). {guess}Give one "
            f"of {', '.join(FUNCTIONS)}; or FILE.py:NAME; or a formula in x (or x1, x2, …) with "
            f"+ - * / ^ % < >, pi, e and {', '.join(name for name, _ in _CALLS)}."
        ) from None
    return KnownFunction(partial(_evaluate, tree), max(used, d or 1), name=text)


def _evaluate(node: ast.expr, X: np.ndarray) -> np.ndarray:
    """The expression at each row of X. Comparisons give 0 or 1."""
    value: Any
    match node:
        case ast.Constant(value=int() | float() as number):
            value = float(number)
        case ast.Name(id=name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.Name(id=name) if _INPUT.fullmatch(name):
            value = X[:, int(name[1:] or 1) - 1]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(operand, X))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(left, X), _evaluate(right, X))
        case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
            sides = [_evaluate(side, X) for side in (left, *rest)]
            comparisons = zip(ops, sides, sides[1:], strict=False)
            value = reduce(np.logical_and, (_OPERATORS[type(op)](a, b) for op, a, b in comparisons))
        case ast.Call(ast.Name(id=name), arguments, []) if (name, len(arguments)) in _CALLS:
            value = _CALLS[name, len(arguments)](*(_evaluate(a, X) for a in arguments))
        case _:
            raise ValueError(f"{ast.unparse(node)} is unknown")
    return np.broadcast_to(np.asarray(value, dtype=np.float64), len(X))
