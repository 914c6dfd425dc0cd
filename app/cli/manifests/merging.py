"""Several files as one manifest, which can say where each of its parts was written."""

import pathlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from app.cli.manifests.reading import InvalidYaml, Path, YamlDocument, read_documents
from app.cli.manifests.shapes import Schema, Shape
from app.cli.output import Exit, Failure
from app.cli.values import read_file

MOST_SHOWN = 100


@dataclass
class MergedManifest:
    content: dict[str, list[object]] = field(default_factory=lambda: {"playbooks": [], "tasks": []})
    _origins: dict[Path, tuple[str, YamlDocument, int]] = field(default_factory=dict)

    def add(self, name: str, document: YamlDocument) -> Iterator[str]:
        """Yields what is wrong with the document."""
        for line, path, message in sorted(set(document.mistakes), key=lambda mistake: mistake[0]):
            yield _sentence(name, line, path, message)
        sections = {} if document.content is None else document.content
        if not isinstance(sections, dict):
            yield _sentence(name, document.lines[()], (), "must begin with `tasks:` or `playbooks:`.")
            return
        for section, entries in sections.items():
            if not isinstance(entries, list | None):
                yield _sentence(name, document.lines[section,], (section,), "must be a list: begin each with `- `.")
                continue
            for index, entry in enumerate(entries or []):
                self._origins[section, len(self.content[section])] = (name, document, index)
                self.content[section].append(entry)

    def locate(self, path: Path, message: str) -> str:
        """A field that is missing gets the line of the nearest thing that holds it."""
        if path[:2] not in self._origins:
            return f"{_spell(path)}: {message}"
        name, document, index = self._origins[path[:2]]
        path = (path[0], index, *path[2:])
        line = next(document.lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in document.lines)
        return _sentence(name, line, path, message)


def read_manifest_files(given: Sequence[pathlib.Path], schema: Schema) -> MergedManifest:
    manifest, mistakes = MergedManifest(), list[str]()
    for file in _files(given):
        name = "<stdin>" if str(file) == "-" else str(file)
        try:
            for document in read_documents(read_file(file), Shape.of(schema)):
                mistakes += manifest.add(name, document)
        except InvalidYaml as reason:
            mistakes.append(_sentence(name, reason.line, (), str(reason)))
    if mistakes:
        raise Failure(Exit.INVALID, *mistakes[:MOST_SHOWN], "Nothing was changed.")
    if not any(manifest.content.values()):
        raise Failure(Exit.INVALID, f"There is no task or playbook in {', '.join(map(str, given))}.")
    return manifest


def _files(given: Sequence[pathlib.Path]) -> list[pathlib.Path]:
    """Of a folder, the YAML files that are directly in it. JSON there is as likely to be a sample body."""
    found = []
    for each in given:
        inside = (file for file in each.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
        found += sorted(inside) if each.is_dir() else [each]
    return list({file.resolve(): file for file in found}.values())


def _sentence(name: str, line: int, path: Path, message: str) -> str:
    return f"{name}:{line}: {_spell(path)}: {message}" if path else f"{name}:{line}: {message}"


def _spell(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in path).removeprefix(".")
