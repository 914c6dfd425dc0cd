"""Text that is safe to show on a terminal, which would obey the control characters of whoever wrote it."""

import unicodedata

_UNSAFE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"  # emoji and several scripts are spelt with them


def printable(text: str, keep: str = "") -> str:
    """Spells out each control character, as `\\x1b`, apart from those in `keep`."""
    if text.isprintable():
        return text
    kept = keep + _JOINERS
    return "".join(
        ascii(char)[1:-1] if char not in kept and unicodedata.category(char) in _UNSAFE_CATEGORIES else char
        for char in text
    )
