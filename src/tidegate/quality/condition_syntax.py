"""Reads a `row_condition`, in any of GX's three spellings, into one Python expression.

In the tree a `Name` is a column, and a number with a point is a `Decimal`.
"""

import ast
import operator
import re
from decimal import Decimal
from typing import Any

from tidegate.config.base import suggest
from tidegate.config.suite import Expectation

_COMPARISONS = {"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE}
NEGATIONS = {ast.NotEq: ast.Eq, ast.IsNot: ast.Eq, ast.NotIn: ast.In}
ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
FUNCTIONS = ("abs", "sqrt", "exp", "log", "log10")
ACROSS_ROWS = ("duplicated", "shift", "diff", "min", "max", "sum", "mean", "median", "std", "quantile")
"""The methods whose answer for one row depends on others."""
_PANDAS_METHODS = ("abs", "round", "fillna", *ACROSS_ROWS)
_OPERATORS = dict(zip(["==", "!=", "<", "<=", ">", ">="], _COMPARISONS.values(), strict=True))
_OPERATORS |= {"IN": ast.In, "NOT_IN": ast.NotIn}
_DATE = r"\d{4}-\d\d-\d\d\b"
_UNQUOTED = rf"`(?P<column>[^`]+)`|[&|]|{_DATE}|[\w.]+"
_TOKEN = re.compile(rf"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|{_UNQUOTED}""", re.DOTALL)
_GX_TOKEN = re.compile(rf"""(?P<text>"[^"]*"|'[^']*')|{_UNQUOTED}""")
# As in pandas, & and | bind as loosely as `and` and `or`.
_WORDS = {"&": " and ", "|": " or ", "AND": "and", "OR": "or"}


def condition_of(expectation: Expectation) -> ast.expr | None:
    given = expectation.kwargs.get("row_condition")
    if given is None or given == "":
        return None
    if isinstance(given, str):
        parser = str(expectation.kwargs.get("condition_parser"))
        return _from_text(given, has_escapes=not parser.startswith("great_expectations"))
    return _from_object(given)


def _from_object(given: Any) -> ast.expr:
    """One of GX's Condition objects, as it stores them."""
    match given:
        case {"type": "and" | "or" as kind, "conditions": [_, *_] as parts}:
            return ast.BoolOp(ast.And() if kind == "and" else ast.Or(), list(map(_from_object, parts)))
        case {"type": "nullity", "column": {"name": name}, "is_null": bool(is_null)}:
            return _compare(ast.Name(str(name)), ast.Eq if is_null else ast.NotEq, ast.Constant(None))
        case {"type": "comparison", "column": {"name": name}, "operator": str(sign), "parameter": value}:
            return _compare(ast.Name(str(name)), _operator(sign), ast.Constant(value))
        case {
            "type": "column_comparison",
            "column": {"name": name},
            "operator": str(sign),
            "other_column": {"name": other},
        }:
            left, right = ast.Name(str(name)), ast.Name(str(other))
            present = [_compare(one, ast.NotEq, ast.Constant(None)) for one in (left, right)]
            return ast.BoolOp(ast.And(), [*present, _compare(left, _operator(sign), right)])
        case {"type": "pass_through", "pass_through_filter": str(text)}:
            return _from_text(text, has_escapes=True)
    raise ValueError("""it is none of GX's Condition objects. Write it as text, such as kind == "a\"""")


def _operator(sign: str) -> type[ast.cmpop]:
    if sign not in _OPERATORS:
        raise ValueError(f"'{sign}' is no operator. {suggest(sign, _OPERATORS)}")
    return _OPERATORS[sign]


def _compare(left: ast.expr, sign: type[ast.cmpop], right: ast.expr) -> ast.expr:
    return ast.Compare(left, [sign()], [right])


def _from_text(text: str, *, has_escapes: bool) -> ast.expr:
    def in_python(token: re.Match[str]) -> str:
        if token["column"]:
            return f"col({token['column']!r})"
        if token["text"]:
            return token[0] if has_escapes else repr(token[0][1:-1])
        # Python has no number 007, and takes 2026-10-11 for 2005. As text each suits any column.
        return _WORDS.get(token[0]) or re.sub(rf"^(0\d+|{_DATE})$", r'"\g<0>"', token[0])

    source = f"({(_TOKEN if has_escapes else _GX_TOKEN).sub(in_python, text)}\n)"
    try:
        return _plain(ast.parse(source, mode="eval").body, source)
    except SyntaxError as error:
        raise ValueError(f"it cannot be read: {error.msg.rstrip('.')}") from None


def _plain(node: ast.expr, source: str) -> ast.expr:  # noqa: C901 - one case for each form
    """The expression in the few forms that are evaluated. What has none of them is refused."""

    def plain(part: ast.expr) -> ast.expr:
        return _plain(part, source)

    def constant(part: ast.expr) -> ast.Constant:
        if not isinstance(found := plain(part), ast.Constant):
            raise ValueError(f"{ast.unparse(part)} must be a value here, not a column")
        return found

    match node:
        case ast.Constant(float()):
            return ast.Constant(Decimal(str(ast.get_source_segment(source, node))))  # type: ignore[arg-type]
        case ast.Constant(str() | int() | None) | ast.Name():
            return node
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return ast.Constant([constant(one).value for one in items])  # type: ignore[arg-type]
        case ast.BoolOp(kind, parts):
            return ast.BoolOp(kind, list(map(plain, parts)))
        case ast.UnaryOp(ast.Not() | ast.Invert(), part):
            return ast.UnaryOp(ast.Not(), plain(part))
        case ast.UnaryOp(ast.UAdd(), part):
            return plain(part)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as part):
            return ast.Constant(_negative(constant(part).value))
        case ast.UnaryOp(ast.USub(), part):
            return ast.BinOp(ast.Constant(0), ast.Sub(), plain(part))
        case ast.BinOp(left, kind, right) if type(kind) in ARITHMETIC:
            return ast.BinOp(plain(left), kind, plain(right))
        case ast.Compare(left, operators, others):
            return ast.Compare(plain(left), operators, list(map(plain, others)))
        case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
            return ast.Name(name)
        case ast.Call(ast.Name("date"), [ast.Constant(str()) as day], []):
            return day
        case ast.Call(ast.Name(name), [part], []) if name in FUNCTIONS:
            return ast.Call(ast.Attribute(plain(part), name), [], [])
        case ast.Call(ast.Attribute(part, name), [], []) if name.lower() in ("notnull", "notna"):
            return _compare(plain(part), ast.NotEq, ast.Constant(None))
        case ast.Call(ast.Attribute(part, name), [], []) if name.lower() in ("isnull", "isna"):
            return _compare(plain(part), ast.Eq, ast.Constant(None))
        case ast.Call(ast.Attribute(part, name), [other], []) if name in _COMPARISONS or name == "isin":
            return _compare(plain(part), _COMPARISONS.get(name, ast.In), plain(other))
        case ast.Call(ast.Attribute(part, "between"), [low, high, *rest], keywords):
            ends = next((constant(one).value for one in [*rest, *(one.value for one in keywords)]), "both")
            if ends in ("both", "left", "right", "neither"):
                signs: list[ast.cmpop] = [
                    ast.LtE() if ends in ("both", end) else ast.Lt() for end in ("left", "right")
                ]
                return ast.Compare(plain(low), signs, [plain(part), plain(high)])
        case ast.Call(ast.Attribute(part, name), arguments, keywords) if name in _PANDAS_METHODS or (
            isinstance(part, ast.Attribute) and not name.startswith("_")
        ):
            named = [ast.keyword(one.arg, constant(one.value)) for one in keywords]
            return ast.Call(ast.Attribute(plain(part), name), list(map(constant, arguments)), named)
        case ast.Attribute(part, "str" | "dt" as name) | ast.Attribute(ast.Attribute(_, "dt") as part, name):
            return ast.Attribute(plain(part), name)
        case ast.Subscript(ast.Attribute(_, "str") as part, ast.Slice(lower, upper, step)):
            cuts: list[ast.expr] = [constant(one or ast.Constant(None)) for one in (lower, upper, step)]
            return ast.Call(ast.Attribute(plain(part), "slice"), cuts, [])
        case ast.Subscript(ast.Attribute(_, "str") as part, index):
            return ast.Call(ast.Attribute(plain(part), "get"), [constant(index)], [])
    raise ValueError(f"{ast.unparse(node)} cannot be evaluated exactly. Compare the column with a value")


def _negative(number: Any) -> Any:
    return number.copy_negate() if isinstance(number, Decimal) else -number  # a minus would round it
