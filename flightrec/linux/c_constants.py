"""Evaluates the constant C expressions in tracepoints' format files."""

import ast
import operator
import re
from collections.abc import Callable

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.LShift: operator.lshift,
}


def evaluate(expression: str) -> int:
    """Raises ValueError for anything but integers, casts and bit operations."""
    without_casts = re.sub(r"\(\s*(unsigned \w+|\w+_t|u\d+)\s*\)", "", expression)
    without_suffixes = re.sub(r"(?<=[0-9a-fA-F])[uU][lL]*\b", "", without_casts)
    try:
        return _value(ast.parse(without_suffixes.strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError(f"not a constant: {expression}") from None


def _value(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.UnaryOp(op=ast.Invert()):
            return ~_value(node.operand)
        case ast.BinOp(op=operation) if type(operation) in _OPERATORS:
            return _OPERATORS[type(operation)](_value(node.left), _value(node.right))
    raise ValueError(f"not a constant: {ast.unparse(node)}")
