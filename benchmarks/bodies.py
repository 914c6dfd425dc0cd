"""Webhook bodies with the make-up of real ones, so that they parse and compress alike: keys, URLs, hashes and prose."""

import json
import random

PROSE = (
    "the a of to in and when after before with without fix add remove update retry timeout request reply queue worker "
    "database index migration cache token session deploy release rollback cluster node pod memory latency error test "
    "flaky build pipeline branch merge review config default limit header payload schema version upgrade handler log"
)


def prose(size, chance):
    return " ".join(chance.choices(PROSE.split(), k=size // 4 + 1))[:size]


def body(size, seed=0):
    """A push event of `size` bytes."""
    chance = random.Random(seed)
    event = {"ref": "refs/heads/main", "after": chance.randbytes(20).hex(), "commits": [], "summary": ""}
    room = size - len(json.dumps(event))
    while (length := len(json.dumps(commit := _commit(chance))) + len(", ")) <= room:
        event["commits"].append(commit)
        room -= length
    event["summary"] = prose(max(0, size - len(json.dumps(event))), chance)
    return json.dumps(event).encode()


def _commit(chance):
    sha, author = chance.randbytes(20).hex(), f"developer-{chance.randrange(30)}"
    return {
        "id": sha,
        "tree_id": chance.randbytes(20).hex(),
        "message": prose(chance.randrange(40, 400), chance),
        "timestamp": f"2026-03-{chance.randrange(1, 29):02}T{chance.randrange(24):02}:{chance.randrange(60):02}:00Z",
        "url": f"https://git.example.com/platform/service/commit/{sha}",
        "author": {"name": author, "email": f"{author}@example.com"},
        "modified": [f"src/{prose(24, chance).replace(' ', '/')}.py" for _ in range(chance.randrange(1, 5))],
    }
