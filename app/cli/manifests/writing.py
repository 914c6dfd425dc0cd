"""YAML as a person would write it."""

import json

import yaml

from app.cli.manifests.pitfalls import unmeant_escape
from app.kit.terminal import printable

LONGEST_IMPLICIT_KEY = 100  # YAML allows 1,024 characters, and an escape takes up to ten


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)  # a list is indented under its key

    def check_simple_key(self) -> bool:
        return len(getattr(self.event, "value", "")) <= LONGEST_IMPLICIT_KEY and super().check_simple_key()

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        """Where `apply` would doubt that an escape is meant, control characters are written by number."""
        by_letter = '"\\' if unmeant_escape(json.dumps(text, ensure_ascii=False)) else '"\\\n\r\t'
        self.ESCAPE_REPLACEMENTS = {char: yaml.SafeDumper.ESCAPE_REPLACEMENTS[char] for char in by_letter}  # type: ignore[misc]
        super().write_double_quoted(text, split)


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = '"' if printable(text, keep="\n") != text else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(value: object) -> str:
    """A control character is always within double quotes, where its spelt-out form means the same."""
    return printable(yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20), keep="\n")
