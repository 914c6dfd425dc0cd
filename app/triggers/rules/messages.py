"""What the sandbox and its child processes say to each other: MessagePack, each message after its length."""

from struct import Struct as Layout

from msgspec import Struct, msgpack

LENGTH = Layout("!I")


class RuleSet(Struct, frozen=True):
    schema: str | None = None  # as JSON
    condition: str | None = None
    values: dict[str, str] = {}  # more expressions, by the name of the field that holds each

    def __bool__(self) -> bool:
        return bool(self.schema or self.condition or self.values)


class SandboxRequest(Struct, frozen=True):
    """Without a body, it asks only whether the rules are well formed."""

    rules: RuleSet
    body: bytes | None = None
    content_type: str = ""


class SandboxReply(Struct, frozen=True):
    fault: str | None = None  # why the rules or the body are refused
    mismatch: str | None = None  # why the condition does not hold
    values: dict[str, str] = {}  # each result as JSON, with sorted keys


def framed(message: SandboxRequest | SandboxReply) -> bytes:
    encoded = msgpack.encode(message)
    return LENGTH.pack(len(encoded)) + encoded
