"""Writes docs/reference.md from the models: `python -m tidegate.config.reference > docs/reference.md`."""

import sys
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from tidegate.config.base import Model
from tidegate.config.mart import MartHeader
from tidegate.config.meanings import fields_of
from tidegate.config.pipeline import documented_model
from tidegate.config.platform import Platform
from tidegate.config.suite import Suite

_FILES: dict[str, type[Model]] = {
    "pipelines/NAME.yml": documented_model(),
    "dq/NAME.yml": Suite,
    "dags/NAME.sql, the header": MartHeader,
    "tidegate.yml": Platform,
}
_INTRODUCTION = """\
# Reference

This page lists every key of every file. Durations take `s`, `m`, `h` or `d`. A path is written
like `address.city`, `items[0]`, `data[-1].id` or `'["a.b"]'`, and `$` is the whole value.

`make docs` writes this page from the models.
"""


def reference() -> str:
    sections = [_INTRODUCTION]
    for filename, model in _FILES.items():
        sections += _sections(model, f"## {filename}", "")
    return "\n".join(sections)


def _sections(model: type[Model], title: str, path: str, shown: Collection[str] = ()) -> Iterator[str]:
    """A table of a model's keys, less those `shown` already, and then one for each model inside it."""
    fields = {field.alias or name: field for name, field in fields_of(model).items() if name not in shown}
    rows = [f"| `{key}` | {_default(field)} | {_meaning(field)} |\n" for key, field in fields.items()]
    about = f"{model.__doc__}\n\n" if model.__doc__ and path else ""
    head = "| Key | Default | Meaning |\n|---|---|---|\n" if rows else ""
    yield f"{title}\n\n{about}{head}{''.join(rows)}"
    for key, field in fields.items():
        inner, variants = f"{path}.{key}".removeprefix("."), list(_models(field.annotation))
        if len(variants) == 1:
            base = variants[0].__mro__[1]
            inherited = base.model_fields if issubclass(base, Model) and issubclass(model, base) else ()
            yield from _sections(variants[0], f"### {inner}", inner, inherited)
        elif variants:
            shared = _shared_base(variants)
            if shared.model_fields:
                yield from _sections(shared, f"### {inner}", inner)
            for variant in variants:
                kind = get_args(variant.model_fields["type"].annotation)[0]
                common = [*shared.model_fields, "type"]
                yield from _sections(variant, f"### {inner}, type: {kind}", inner, common)


def _shared_base(variants: list[type[Model]]) -> Any:
    return next(base for base in variants[0].__mro__ if all(issubclass(one, base) for one in variants))


def _models(annotation: Any) -> Iterator[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _choices(argument)]


def _meaning(field: FieldInfo) -> str:
    choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
    return " ".join(filter(None, [choices and f"{choices}.", *(field.description or "").split()]))


def _default(field: FieldInfo) -> str:
    default = field.default
    if field.is_required():
        return "" if "Left out" in (field.description or "") else "required"
    if field.default_factory or default in (None, "", ()) or isinstance(default, Model):
        return ""
    if isinstance(default, timedelta):
        seconds = int(default.total_seconds())
        units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        return next(f"`{seconds // size}{unit}`" for unit, size in units if not seconds % size)
    if isinstance(default, tuple):
        return f"`{', '.join(default)}`"
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


if __name__ == "__main__":
    sys.stdout.write(reference())
