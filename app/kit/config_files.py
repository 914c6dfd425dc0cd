"""The YAML files in which an operator configures the service."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from app.kit.errors import CannotStart, FieldError
from app.kit.validation import explain, reject


class Section(BaseModel):
    # A misspelt key that was ignored could switch a check off.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    expected: ClassVar[str] = "a mapping"
    foreign_keys: ClassVar[Mapping[str, str]] = {}  # keys of other programs' files, and what to write in their place

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError(f"must be {cls.expected}")
        reject(
            FieldError((key,), f"there is no such field. {advice}")
            for key, advice in cls.foreign_keys.items()
            if key in given
        )
        return {key: value for key, value in given.items() if value not in (None, "", [], {})}


Shape = TypeVar("Shape", bound=Section)


class _Loader(yaml.SafeLoader):
    """PyYAML lets the last of a repeated key win, which could drop an `allow` unseen."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
            line = key.start_mark.line + 1
            if key.value in lines:
                raise yaml.YAMLError(f"the key {key.value} on line {line} is also on line {lines[key.value]}")
            lines[key.value] = line
        return mapping


def read_config_file(setting: str, path: Path, shape: type[Shape]) -> Shape:
    try:
        return shape.model_validate(yaml.load(path.read_bytes(), _Loader))
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except ValidationError as error:
        problem = explain(error.errors(), spell=lambda field: field or "the top level", shape=shape)
    except yaml.MarkedYAMLError as error:  # whose own text quotes the line, which may hold a secret
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Check the indentation, and quote text that begins with a sign, such as *."
        problem = f"is not valid YAML{where}: {error.problem}. {advice}"
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = f"is not valid YAML: {error}"
    raise CannotStart(" ".join(f"{setting} ({path}): {problem}".split()))
