"""JSON Schemas, which give completion in editors: `python -m tidegate.config.schemas` writes schemas/."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from tidegate.config.base import Model
from tidegate.config.columns import TYPES
from tidegate.config.meanings import fields_of
from tidegate.config.pipeline import documented_model
from tidegate.config.platform import Platform
from tidegate.config.suite import Suite

PIPELINE, SUITE = "schemas/pipeline.json", "schemas/suite.json"
_MODELS: dict[str, type[Model]] = {
    PIPELINE: documented_model(),
    SUITE: Suite,
    "schemas/tidegate.json": Platform,
}


class _AsTyped(GenerateJsonSchema):
    """Describes what a file may say, which is more than the models hold once they have expanded it."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        default = schema.get("default")
        shown = {"default": default} if isinstance(default, str | int | float) and default != "" else {}
        return self.nullable_schema({"type": "nullable", "schema": schema["schema"]}) | shown

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for name, field in fields_of(schema["cls"]).items():
            if field.description and (key := field.alias or name) in described["properties"]:
                described["properties"][key]["description"] = field.description
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schemas() -> dict[str, str]:
    """The text of each schema, by its path in a project."""
    return {path: json.dumps(_schema(model), indent=2) + "\n" for path, model in _MODELS.items()}


def _schema(model: type[Model]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_AsTyped)
    parts = schema.get("$defs", {})
    for part in [schema, *parts.values()]:
        keys = part["properties"]
        required = part.pop("required", [])
        if required := [key for key in required if "Left out" not in keys[key].get("description", "")]:
            part["required"] = required
    if "Column" in parts:
        kind = parts["Column"]["properties"]["type"]
        kind["examples"] = [*TYPES, "numeric(18,2)"]
        for columns in (parts[table]["properties"]["columns"] for table in ("Table", "Child")):
            columns["additionalProperties"] = {"anyOf": [kind, columns["additionalProperties"]]}
    return {"$schema": _AsTyped.schema_dialect} | schema


if __name__ == "__main__":
    for path, text in schemas().items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
