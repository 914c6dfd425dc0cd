"""What the sandbox and its child processes say to each other: MessagePack, each message after its length."""

from struct import Struct as Layout
from typing import ClassVar

from msgspec import Struct, msgpack

LENGTH = Layout("!I")
SHOWN_CHARACTERS = 200


class RuleSet(Struct, frozen=True):
    schema: str | None = None  # as JSON
    condition: str | None = None
    values: dict[str, str] = {}  # more expressions, by the name of the field that holds each

    def __bool__(self) -> bool:
        return bool(self.schema or self.condition or self.values)


class RulesRequest(Struct, frozen=True, tag=True):
    """A trigger's rules on a delivery. Without a body, it asks only whether they are well formed."""

    SUBJECT: ClassVar[str] = "The trigger's schema and expressions"

    rules: RuleSet
    body: bytes | None = None
    content_type: str = ""


class ConditionRequest(Struct, frozen=True, tag=True):
    """Whether an expression holds."""

    SUBJECT: ClassVar[str] = "The condition"

    condition: str
    names: str  # a JSON object
    body: bytes | None = None  # of a delivery, which is added to the names as `payload`
    content_type: str = ""


class ListRequest(Struct, frozen=True, tag=True):
    """The items of the list that an expression gives. `names` and `body` are as for a condition."""

    SUBJECT: ClassVar[str] = "for_each"

    expression: str
    condition: str | None  # for each item, which it sees as `item`
    most_items: int
    most_bytes: int
    names: str
    body: bytes | None = None
    content_type: str = ""


class SchemaRequest(Struct, frozen=True, tag=True):
    """Whether the JSON in a text fits a schema. Without a text, it asks only whether the schema is well formed."""

    SUBJECT: ClassVar[str] = "The schema"

    schema: str  # as JSON
    text: str | None = None


SandboxRequest = RulesRequest | ConditionRequest | ListRequest | SchemaRequest


class SandboxReply(Struct, frozen=True):
    fault: str | None = None  # why the request cannot be answered, or a trigger's rules refuse the body
    mismatch: str | None = None  # why the condition does not hold, or the text does not fit
    values: dict[str, str] = {}  # each result of a trigger's rules as JSON, with sorted keys
    json: str | None = None  # what was found in the text, and fits
    items: list[tuple[str, str | None]] = []  # each as JSON, with why the condition does not hold for it


def framed(message: SandboxRequest | SandboxReply) -> bytes:
    encoded = msgpack.encode(message)
    return LENGTH.pack(len(encoded)) + encoded


def short(text: str) -> str:
    """Both ends, because a schema's message starts with the value and ends with what is wrong with it."""
    half = SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
