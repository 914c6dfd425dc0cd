"""Text that can be stored and sent."""


def encodable(text: str) -> str:
    """Half of a surrogate pair, which JSON can carry and neither UTF-8 nor BSON can, becomes its escape."""
    return text.encode(errors="backslashreplace").decode()
