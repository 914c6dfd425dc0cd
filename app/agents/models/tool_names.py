"""Tools' names as hosts take them: at most 64 letters, digits, `_` and `-`, beginning with a letter."""

import hashlib
import re

_WORDS = r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*"
_PLAIN = re.compile(rf"(?=[A-Za-z].{{,62}}\Z){_WORDS}\.{_WORDS}")


def name_at_host(name: str) -> str:
    """Depends on nothing but `name`, so that it stays the same on every worker and whatever other tools there are.

    `server.tool` becomes `server__tool`. Where that would be refused or ambiguous, a digest tells the names apart.
    """
    if _PLAIN.fullmatch(name):
        return name.replace(".", "__")
    words = "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", name))[:47].rstrip("_") or "tool"
    return f"{words}_{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"
