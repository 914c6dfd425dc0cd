"""One module owns each collection of MongoDB, and nothing else knows how it is queried."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILES = [*ROOT.glob("*.py"), *(each for name in ("app", "activities") for each in (ROOT / name).rglob("*.py"))]
PLUMBING = ROOT / "app/kit/storage/mongo.py"
SOURCES = {file.relative_to(ROOT).as_posix(): file.read_text() for file in FILES if file != PLUMBING}
OPERATOR = re.compile(r'"\$(?!(?:schema|ref|defs|dynamicRef|id)")[a-zA-Z]+"')  # those left out are JSON Schema's
# These hold queries for the module beside them that opens the collection.
PARTS_OF_OWNERS = ("app/runs/storage/", "app/definitions/scopes.py", "app/definitions/tasks/filters.py")


def openers():
    found = defaultdict(list)
    for name, source in SOURCES.items():
        for collection in re.findall(r"\.collection\((.*?)\)", source):
            found[collection].append(name)
    return found


def test_each_collection_is_opened_by_name_in_one_place():
    assert openers()['"autonomous_runs"'] == ["app/runs/storage/indexes.py"]
    assert {name: files for name, files in openers().items() if len(files) > 1 or not name.startswith('"')} == {}


def test_only_an_owner_writes_queries():
    owners = (*PARTS_OF_OWNERS, *(files[0] for files in openers().values()))
    assert [name for name, source in SOURCES.items() if OPERATOR.search(source) and not name.startswith(owners)] == []
