"""Reading a YAML file into a model, with each mistake named by file, line and key."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from tidegate.errors import BadConfig
from tidegate.spec.base import Mistake, Mistakes, Model, suggest
from tidegate.spec.paths import JsonPath

M = TypeVar("M", bound=Model)
Place = Sequence[str | int]


class _AsTyped(SafeConstructor):
    """Keeps what YAML would alter: 1.10 stays exact, and 007, +49 and 2026-01-31 stay text."""

    def construct_number(self, node: ScalarNode) -> int | Decimal | str:
        if re.fullmatch("0|-?[1-9][0-9]*", node.value):
            return int(node.value)
        is_decimal = re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", node.value)
        return Decimal(node.value) if is_decimal else str(node.value)


_AsTyped.add_constructor("tag:yaml.org,2002:int", _AsTyped.construct_number)
_AsTyped.add_constructor("tag:yaml.org,2002:float", _AsTyped.construct_number)
_AsTyped.add_constructor("tag:yaml.org,2002:timestamp", _AsTyped.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    return yaml


def load(text: str | bytes, filename: str) -> Any:
    """The plain data in a file. Bytes are UTF-8 or UTF-16, as YAML defines."""
    try:
        data = _yaml().load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(str(error.problem).split())
        if "duplicate key" in problem:
            fix = "Remove one of the two."
        elif "\\t" in problem:
            fix = "Indent with spaces, not tabs."
        else:
            fix = "Check the indentation, and put quotes around a value with * @ % : # { or [ in it."
        raise BadConfig(f"{filename}:{mark.line + 1}: not valid YAML: {problem}. {fix}") from None
    except YAMLError as error:
        reason = str(error).splitlines()[0]
        raise BadConfig(f"{filename}: not readable as text ({reason}). Save it as UTF-8.") from None
    except (RecursionError, ValueError, TypeError) as error:
        raise BadConfig(f"{filename}: not valid YAML: {error}.") from None
    return {} if data is None else data


def parse(model: type[M], text: str | bytes, filename: str) -> M:
    return validate(model, load(text, filename), filename, text)


def validate(model: type[M], data: Any, filename: str, text: str | bytes = "", **context: Any) -> M:
    """The data as a model. Given the text that it came from, mistakes are placed on their lines."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        found = [mistake for details in error.errors() for mistake in _mistakes(details, data)]
        raise BadConfig(report(found, filename, text)) from None


def report(mistakes: list[Mistake], filename: str, text: str | bytes = "") -> str:
    root = _yaml().compose(text)
    lines = []
    for mistake in mistakes:
        where = f"{filename}:{_line(root, mistake.at)}" if root else filename
        lines.append(f"{where}: {JsonPath(mistake.at)}: {mistake}" if mistake.at else f"{where}: {mistake}")
    return "\n".join(dict.fromkeys(lines))


def _mistakes(details: ErrorDetails, data: Any) -> Iterator[Mistake]:
    at = _without_tags(details["loc"], data)
    context = details.get("ctx", {})
    match context.get("error"):
        case Mistakes(mistakes=inner):
            yield from (Mistake(str(one), *at, *one.at) for one in inner)
        case Mistake() as one:
            yield Mistake(str(one), *at, *one.at)
        case Exception() as cause:
            yield Mistake(str(cause), *at)
        case _:
            yield _reword(details, context, at)


def _reword(details: ErrorDetails, context: dict[str, Any], at: Place) -> Mistake:
    given = details["input"]
    choices = re.findall("'([^']*)'", context.get("expected") or context.get("expected_tags") or "")
    match details["type"]:
        case "missing":
            return Mistake("is required. Add it.", *at)
        case "union_tag_not_found":
            return Mistake("is required. Add it.", *at, "type")
        case "union_tag_invalid":
            return Mistake(
                f"'{context['tag']}' is not known. {suggest(context['tag'], choices)}", *at, "type"
            )
        case "literal_error":
            return Mistake(f"'{given}' is not known. {suggest(given, choices)}", *at)
        case "model_type" | "dict_type" | "model_attributes_type":
            return Mistake("must be keys with values, each as `key: value`.", *at)
        case "tuple_type" | "list_type":
            return Mistake("must be a list, with a dash before each item.", *at)
        case "too_short":
            return Mistake("is empty. Add at least one.", *at)
        case _:
            return Mistake(f"{details['msg'].replace('Input should', 'must')}.", *at)


def _without_tags(location: Place, data: Any) -> Place:
    """Pydantic puts a union's tag into the path, where the file has no such key."""
    kept = []
    for step in location:
        if isinstance(data, dict) and step not in data and step in (data.get("type"), "http", "files"):
            continue
        kept.append(step)
        data = JsonPath([step]).pick([data])[0]
    return kept


def _line(node: Any, at: Place) -> int:
    """The line of the key at a place, or of the nearest one above it that the file has."""
    line = node.start_mark.line
    for step in at:
        if isinstance(node, MappingNode):
            pairs = [pair for pair in node.value if pair[0].value == str(step)]
        elif isinstance(node, SequenceNode):
            pairs = [(item, item) for index, item in enumerate(node.value) if index == step]
        else:
            break
        if not pairs:
            break
        line, node = pairs[0][0].start_mark.line, pairs[0][1]
    return int(line) + 1
