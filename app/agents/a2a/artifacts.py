"""A task's artifacts as they end up, which together stay within the size of a response."""

from app.agents.a2a.wire import Content
from app.agents.text import CUT_MARK, BoundedText
from app.agents.transcript import MAX_TEXT_BYTES

MOST_ARTIFACTS = 1000


class Artifacts:
    def __init__(self) -> None:
        self.size = 0
        self._texts: dict[str, BoundedText] = {}
        self._left_out = False

    def keep(self, artifact: Content, *, append: bool) -> bool:
        """False if there is no room for it."""
        text, kept = str(artifact), self._texts.get(artifact.id)
        if not text:  # only thinking, or only the sign that there is no more
            return True
        if kept is None and (len(self._texts) >= MOST_ARTIFACTS or self.size >= MAX_TEXT_BYTES):
            self._left_out = True
            return False
        others = self.size - (kept.size if kept else 0)
        if kept is None or (artifact.id and not append):  # one without an id can replace nothing
            kept = self._texts[artifact.id] = BoundedText(0)
        kept.limit = MAX_TEXT_BYTES - others
        kept.append(text)
        self.size = others + kept.size
        return True

    def __str__(self) -> str:
        texts = [text for text in map(str, self._texts.values()) if text.strip()]
        return "\n\n".join(texts) + (CUT_MARK if self._left_out else "")
