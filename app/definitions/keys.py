"""How a manifest's key names a task or a playbook.

The first id is derived from the key and its holder, an owner or a team, so MongoDB's `_id` keeps keys unique however
many applies race. For a task or a playbook that no manifest created, the key is its id.
"""

import re

from app.kit.errors import BadRequest
from app.kit.ids import digest

_NEW_KEY = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def derived_id(key: str, owner: str) -> str:
    return f"{key}-{digest([owner.lower(), key])[:8]}"  # longer than a random id's suffix, so never equal to one


def new_id(key: str, holder: str, taken: int) -> str:
    """`taken` is how many of the key's ids belong to what has since changed hands."""
    if not _NEW_KEY.fullmatch(key):
        raise BadRequest("key: must be at most 64 lower-case letters, digits, - and _, such as nightly-report.")
    return derived_id(key, f"{holder} {taken}" if taken else holder)


def key_of(its_id: str, owner: str) -> str:
    """Of what an earlier release stored, without its key."""
    stem = its_id.rpartition("-")[0]
    return stem if derived_id(stem, owner) == its_id else its_id
