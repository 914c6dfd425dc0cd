"""Entity tags, by which a change applies only to what its author saw."""

from dataclasses import dataclass
from typing import Self

from app.kit.errors import PreconditionFailed
from app.kit.ids import digest


def etag_of(content: object) -> str:
    """Derived and not stored, so it holds whichever release or service wrote the content."""
    return f'"{digest(content)}"'


@dataclass(frozen=True)
class Precondition:
    etags: frozenset[str] | None = None  # None accepts any

    @classmethod
    def of(cls, if_match: str | None) -> Self:
        if if_match is None or if_match.strip() == "*":
            return cls()
        # A proxy that compresses a reply marks its tag as weak, and a shell takes the quotes off.
        bare = (each.strip().removeprefix("W/").strip('"') for each in if_match.split(","))
        return cls(frozenset(f'"{each}"' for each in bare))

    def require(self, etag: str) -> None:
        if self.etags is not None and etag not in self.etags:
            raise PreconditionFailed("This was changed elsewhere since you read it. Read it again, then retry.")


UNCONDITIONAL = Precondition()
