"""Tools' and answers' schemas, in Pydantic AI's terms."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition as LibraryTool

from app.agents.models.conversation import ToolDefinition
from app.agents.models.tool_names import name_at_host


def for_tools(tools: Sequence[ToolDefinition]) -> ModelRequestParameters:
    """Not strict: a host's strict mode takes only some schemas, and the library would narrow others to fit."""
    definitions = [
        LibraryTool(
            name=name_at_host(tool.name),
            description=tool.description,
            parameters_json_schema=dict(tool.input_schema),
            strict=False,
        )
        for tool in tools
    ]
    return ModelRequestParameters(function_tools=definitions)


def for_output(schema: Mapping[str, Any]) -> ModelRequestParameters:
    """Strict only if that leaves the model free to give every property that the schema allows."""
    output = OutputObjectDefinition(dict(schema), name="answer", strict=None if lists_all_properties(schema) else False)
    return ModelRequestParameters(output_mode="native", output_object=output, prompted_output_template=False)


def lists_all_properties(schema: object) -> bool:
    """Whether each object in the schema names its properties, so that forbidding any others loses nothing."""
    if isinstance(schema, list):
        return all(map(lists_all_properties, schema))
    if not isinstance(schema, Mapping):
        return True
    kind = schema.get("type")
    if kind == "object" or (isinstance(kind, list) and "object" in kind):
        listed = schema.get("properties")
        is_open = schema.get("additionalProperties", False) is not False or "patternProperties" in schema
        if is_open or not listed or any(name not in listed for name in schema.get("required", ())):
            return False
    return all(map(lists_all_properties, schema.values()))
