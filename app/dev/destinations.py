"""The `NOTIFY_DESTINATIONS_FILE` of `autonomous dev`, whose user is their own operator."""

import json
from pathlib import Path

from app.dev.credential import write_private
from app.outputs.notifications.destinations import parse_destinations


def destinations_file(folder: Path) -> Path:
    """Made if it is missing."""
    path = folder / "destinations.json"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, "{}")
    return path


def add_destination(folder: Path, name: str, destination: dict[str, str]) -> Path:
    """Replaces one of the same name. Raises `ValueError`, and changes nothing, if the file would be faulty."""
    path = destinations_file(folder)
    parse_destinations(before := path.read_bytes())
    parse_destinations(after := json.dumps(json.loads(before) | {name: destination}, indent=2))
    write_private(path, after)
    return path
