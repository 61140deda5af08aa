"""What each key means, which the docstring below its field says.

pydantic can read those itself, but does so at import, which costs every command a tenth of a second.
"""

import ast
import inspect
from copy import copy
from functools import cache
from itertools import pairwise

from pydantic import BaseModel
from pydantic.fields import FieldInfo


def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """Each with its `description`."""
    docstrings = {name: text for base in reversed(model.__mro__) for name, text in _docstrings(base).items()}
    fields = {name: copy(field) for name, field in model.model_fields.items()}
    for name, field in fields.items():
        field.description = field.description or docstrings.get(name)
    return fields


@cache
def _docstrings(model: type) -> dict[str, str | None]:
    try:
        [definition] = ast.parse(inspect.getsource(model)).body
    except (OSError, TypeError):  # a class that has no source
        return {}
    assert isinstance(definition, ast.ClassDef)
    found: dict[str, str | None] = {}
    for statements in pairwise([*definition.body, None]):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
            case ast.AnnAssign(ast.Name(name)), _:
                found[name] = None
    return found
