"""Reading a YAML file into a model, with each mistake in plain words and named by file, line and key.

It is YAML as people type it: 1.10 stays exact, and 007, +49, no and 2026-01-31 stay text.
"""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from decimal import Decimal
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.constructor import ConstructorError, SafeConstructor
from yaml.resolver import BaseResolver

from tidegate.config.base import Mistake, Mistakes, Model, suggest
from tidegate.config.paths import JsonPath
from tidegate.errors import BadConfig

_PLAIN_VALUES = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
    "merge": "<<",
}
M = TypeVar("M", bound=Model)
Place = Sequence[str | int]

_MAX_ROUNDS = 30


class _Loader(Composer, CParser, SafeConstructor, BaseResolver):
    """libyaml parses. Its own composer is left out, because deep nesting would crash the process there."""

    def __init__(self, text: str | bytes) -> None:
        CParser.__init__(self, text)
        for base in (Composer, SafeConstructor, BaseResolver):
            base.__init__(self)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ConstructorError(None, None, f'found duplicate key "{key.value}"', key.start_mark)
            seen.add(str(key.value))
        return node


for _kind, _pattern in _PLAIN_VALUES.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:float", lambda _, node: Decimal(node.value))


def load(text: str | bytes, filename: str) -> Any:
    """The plain data in a file. Bytes are UTF-8 or UTF-16, as YAML defines."""
    try:
        data = _Loader(text).get_single_data()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(str(error.problem).split())
        # libyaml puts the end of the text on a line after the last.
        line = min(mark.line + 1, len(text.splitlines())) if mark else 1
        advice = _advice(problem, text, line)
        raise BadConfig(f"{filename}:{line}: not valid YAML: {problem}. {advice}") from None
    except yaml.YAMLError as error:
        reason = str(error).splitlines()[0]
        raise BadConfig(f"{filename}: not readable as text ({reason}). Save it as UTF-8.") from None
    except (RecursionError, ValueError, TypeError, ArithmeticError, KeyError) as error:
        raise BadConfig(f"{filename}: not valid YAML: {error}.") from None
    return {} if data is None else data


def _advice(problem: str, text: str | bytes, line: int) -> str:
    if "duplicate key" in problem:
        return "Remove one of the two."
    # What copying from a web page or a chat brings along.
    lines = (text.decode(errors="replace") if isinstance(text, bytes) else text).splitlines()[:line]
    if lines and lines[-1].startswith("```"):
        return "Remove the lines that start with ```."
    if spaced := [number for number, one in enumerate(lines, 1) if re.search(r"(^ *|:)\xa0", one)]:
        return f"Line {spaced[0]} has a no-break space. Type a plain one in its place."
    return "Indent with spaces, not tabs, and put quotes around a value with * @ % : # { or [ in it."


def line_of(text: str | bytes, at: Place) -> int | None:
    """The line of the key at a place, or of the nearest one above it that the file has."""
    if (node := _Loader(text).get_single_node()) is None:
        return None
    line = node.start_mark.line
    for step in at:
        if isinstance(node, yaml.MappingNode):
            pairs = [pair for pair in node.value if pair[0].value == str(step)]
        elif isinstance(node, yaml.SequenceNode):
            pairs = [(item, item) for index, item in enumerate(node.value) if index == step]
        else:
            break
        if not pairs:
            break
        line, node = pairs[0][0].start_mark.line, pairs[0][1]
    return int(line) + 1


def parse(model: type[M], text: str | bytes, filename: str) -> M:
    return validate(model, load(text, filename), filename, text)


def validate(model: type[M], data: Any, filename: str, text: str | bytes = "", **context: Any) -> M:
    """The data as a model. Given the text that it came from, mistakes are placed on their lines."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError:
        raise BadConfig(report(all_mistakes(model, data, context), filename, text)) from None


def report(mistakes: list[Mistake], filename: str, text: str | bytes = "") -> str:
    # A key that YAML reads as null, true or 1.5 is text in a path.
    mistakes = [one.moved(*(step if type(step) is int else str(step) for step in one.at)) for one in mistakes]
    by_line = sorted(((line_of(text, one.at) or 0, one) for one in mistakes), key=lambda pair: pair[0])
    lines = []
    for line, mistake in by_line:
        where = f"{filename}:{line}" if line else filename
        lines.append(f"{where}: {JsonPath(mistake.at)}: {mistake}" if mistake.at else f"{where}: {mistake}")
    return "\n".join(dict.fromkeys(lines))


def placed(filename: str, text: str | bytes, message: str, *at: str | int) -> str:
    """The report of one mistake."""
    return report([Mistake(message, *at)], filename, text)


def all_mistakes(model: type[Model], data: Any, context: dict[str, Any]) -> list[Mistake]:
    """A model stops at a wrong key, so each is fixed or taken out of a copy, and the rest tried again."""
    data = deepcopy(data)
    found: list[Mistake] = []
    removed: list[Place] = []
    typed_as: dict[Place, str | int] = {}
    for _ in range(_MAX_ROUNDS):
        try:
            model.model_validate(data, context=context)
            break
        except ValidationError as error:
            latest = [mistake for details in error.errors() for mistake in _mistakes(details, data)]
        real = [one for one in latest if not any(_follows_from(one, place) for place in removed)]
        # A part that cannot do without a removed key goes too, or its defaults would make up mistakes.
        spoilt = [Mistake("", *one.at[:-1]) for one in latest if one not in real]
        found += [
            one.moved(*(typed_as.get(one.at[: end + 1], step) for end, step in enumerate(one.at)))
            for one in real
        ]
        if not [one for one in [*real, *spoilt] if _fix(data, one, removed, typed_as)]:
            break
    return found


def _fix(data: Any, mistake: Mistake, removed: list[Place], typed_as: dict[Place, str | int]) -> bool:
    """Respell or remove the key at fault, or the nearest one above it. Say whether there was one."""
    for end in range(len(mistake.at), 0, -1):
        *way, key = mistake.at[:end]
        if (*way, key) in removed:
            return False
        if not isinstance(parent := JsonPath(way).pick([data])[0], dict) or key not in parent:
            continue
        value = parent.pop(key)
        if mistake.meant and mistake.meant not in parent:
            parent[mistake.meant], typed_as[(*way, mistake.meant)] = value, key
        else:
            removed.append((*way, key))
        return True
    return False


def _follows_from(mistake: Mistake, removed: Place) -> bool:
    """Whether taking a key out may have caused it: it lies on the way to that key, or names it."""
    is_on_the_way = all(ours == theirs for ours, theirs in zip(mistake.at, removed, strict=False))
    names_it = re.search(rf"[`'.]{re.escape(str(removed[-1]))}[`':]", str(mistake))
    return is_on_the_way or bool(names_it and not mistake.meant)


def _mistakes(details: ErrorDetails, data: Any) -> Iterator[Mistake]:
    at = _without_tags(details["loc"], data)
    context = details.get("ctx", {})
    match context.get("error"):
        case Mistakes(mistakes=inner):
            yield from (one.moved(*at, *one.at) for one in inner)
        case Mistake() as one:
            yield one.moved(*at, *one.at)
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
            tag = context["tag"]
            return Mistake(f"'{tag}' is not known. {suggest(tag, choices)}", *at, "type")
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
        if isinstance(data, dict) and step not in data and step == data.get("type"):
            continue
        if step == 0 and isinstance(data, dict):  # one item that stands for a list
            continue
        kept.append(step)
        data = JsonPath([step]).pick([data])[0]
    return kept
