"""The JSON Schema that gives editors completion. `python -m keystate.rules.json_schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from keystate.rules.syntax.sections import ScopeFile


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Any:
        """Leaves defaults out: those of durations are in milliseconds, and an editor would offer them as seconds."""
        return self.nullable_schema({"type": "nullable", "schema": schema["schema"]})

    def model_schema(self, schema: Any) -> Any:
        described = super().model_schema(schema)
        return described if described.get("required") else described | {"type": ["object", "null"]}

    def tagged_union_schema(self, schema: Any) -> Any:
        return {"anyOf": [self.generate_inner(choice) for choice in schema["choices"].values()]}


def scope_schema() -> str:
    schema = ScopeFile.model_json_schema(schema_generator=_Plain)
    schema["properties"]["$schema"] = {"type": "string"}
    return json.dumps({"$schema": _Plain.schema_dialect, **schema, "title": "keystate scope"}, indent=2) + "\n"


if __name__ == "__main__":
    print(scope_schema(), end="")
