"""An agent's words, made small enough to keep and safe to store."""

import re
from io import StringIO

CUT_MARK = "… [cut: too long to keep]"
SEE_THE_RUN = "… [cut: open the run for the rest]"

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>\s*|\Z)", re.DOTALL)


class BoundedText:
    """Text that arrives in fragments. It keeps the first `limit` bytes of UTF-8, and says so if there were more."""

    def __init__(self, limit: int, text: str = "") -> None:
        self.size = 0
        self.cut = False
        self.limit = limit
        self._kept = StringIO()
        self.append(text)

    def append(self, fragment: str) -> None:
        if self.cut:
            return
        room = self.limit - self.size
        encoded = fragment.encode(errors="surrogatepass")
        self.cut = len(encoded) > room
        self._kept.write(encoded[:room].decode(errors="ignore") if self.cut else fragment)
        self.size += min(len(encoded), room)

    def __str__(self) -> str:
        text = well_formed(self._kept.getvalue())
        return text + CUT_MARK if self.cut else text


def well_formed(text: str) -> str:
    """JSON can carry half of a surrogate pair and BSON cannot. Joins the halves that met, and replaces the rest."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def shorten(text: str, limit: int) -> str:
    return str(BoundedText(limit, text))


def without_thinking(answer: str) -> str:
    """Some models begin with their thinking, in tags."""
    return _THINKING.sub("", answer)


def as_sentences(*texts: str) -> str:
    """Joins our words with a server's, which may be missing or lack a full stop."""
    return " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in texts if text)
