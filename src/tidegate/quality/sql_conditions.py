"""A `row_condition` in SQL, with the meaning that it has for a batch's rows."""

import ast
from decimal import Decimal
from typing import Any

import pyarrow as pa
from psycopg import sql

from tidegate.config.base import suggest
from tidegate.config.table import Table
from tidegate.quality.condition_syntax import NEGATIONS
from tidegate.quality.values import Values, require_comparable

_SIGNS = {ast.Eq: "=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def no_values(table: Table, name: str) -> Values:
    """For what a column's type alone decides, such as how a suite spells its values."""
    if name not in table.columns:
        raise ValueError(f"'{name}' is not a column of the table. {suggest(name, table.columns)}")
    return Values(table.columns[name].type, pa.chunked_array([], pa.null()), table.columns[name].timezone)


def comparable(table: Table, name: str) -> sql.Composable:
    """A column in the form in which `Values.read` gives a suite's values."""
    values = no_values(table, name)
    if values.family in ("instant", "local time", "time of day"):
        form = "(extract(epoch FROM {}) * 1000000)::bigint"
    elif values.type.base in ("jsonb", "text[]"):
        form = "to_jsonb({})"
    else:
        # The warehouse's collation may sort text otherwise than the gate does.
        form = '({}::text COLLATE "C")' if values.family == "text" else "{}"
    return sql.SQL(form).format(sql.Identifier(name))


def in_sql(node: ast.expr, table: Table) -> sql.Composable:
    """A test that is never null."""
    match node:
        case ast.BoolOp(kind, parts):
            join = sql.SQL(" AND " if isinstance(kind, ast.And) else " OR ").join
            return sql.SQL("({})").format(join(in_sql(part, table) for part in parts))
        case ast.UnaryOp(_, part):
            return sql.SQL("(NOT {})").format(in_sql(part, table))
        case ast.Compare(first, signs, others):
            pairs = zip([first, *others], signs, others, strict=False)
            tests = [_compare(left, type(sign), right, table) for left, sign, right in pairs]
            return sql.SQL("({})").format(sql.SQL(" AND ").join(tests))
        case ast.Name(name) if no_values(table, name).family == "boolean":
            return sql.SQL("({} IS TRUE)").format(sql.Identifier(name))
    raise _refusal(node)


def _compare(left: ast.expr, sign: type[ast.cmpop], right: ast.expr, table: Table) -> sql.Composable:
    if sign in NEGATIONS:
        return sql.SQL("(NOT {})").format(_compare(left, NEGATIONS[sign], right, table))
    for side in (left, right):
        if not isinstance(side, ast.Name | ast.Constant):
            raise _refusal(side)
    if not (names := [side.id for side in (left, right) if isinstance(side, ast.Name)]):
        raise ValueError("it compares two values. Name a column without quotes")
    require_comparable(no_values(table, name) for name in names)
    column = no_values(table, names[0])
    given: list[Any] = [side.value for side in (left, right) if isinstance(side, ast.Constant)]
    if given and (sign in (ast.Eq, ast.Is) or (sign is ast.In and isinstance(left, ast.Name))):
        return _is_among(table, names[0], given[0] if isinstance(given[0], list) else given)
    if sign not in _SIGNS:
        raise ValueError("`in` takes a list of values")
    if None in given:
        raise ValueError("nothing is less or more than null")
    if sign is not ast.Eq:
        column.require_order()
        if column.family == "text" and given and isinstance(given[0], int | Decimal):
            raise ValueError(f"the column is text, in which 10 is less than 9. To mean so, quote {given[0]}")
    sides = [
        comparable(table, side.id) if isinstance(side, ast.Name) else sql.Literal(column.read(given[0]))
        for side in (left, right)
    ]
    return sql.SQL("coalesce({} {} {}, false)").format(sides[0], sql.SQL(_SIGNS[sign]), sides[1])


def _is_among(table: Table, name: str, wanted: list[Any]) -> sql.Composable:
    column, read = comparable(table, name), no_values(table, name).read
    listed = sql.SQL(", ").join([*(read(one) for one in wanted if one is not None), sql.NULL])
    return sql.SQL("coalesce({0} IN ({1}), {0} IS NULL AND {2})").format(column, listed, None in wanted)


def _refusal(node: ast.expr) -> ValueError:
    return ValueError(
        f"with `scope: table` it takes only comparisons of columns and values, and not {ast.unparse(node)}."
        " Write the test as an unexpected_rows_expectation"
    )
