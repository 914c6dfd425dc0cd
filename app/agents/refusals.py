"""What a server's refusal means, and how its own words are shown."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from app.agents.interface import Ending, Outcome
from app.agents.text import shorten
from app.kit.clock import now

MAX_QUOTE_BYTES = 1000
LONGEST_WAIT_SECONDS = 366 * 86400

BUSY = (429, 503, 529)
"""The statuses with which a server turns a request away for now, before any work."""

# These come with a 429 too: spent credit, and a request that is larger than the whole rate limit.
_PERMANENT = re.compile(
    r"insufficient.(quota|balance|credit)|exceeded_current_quota|credit.balance|request too large", re.IGNORECASE
)
# Envoy also answers 503 when it loses a request that it has passed on. Only these reasons show that it had not.
_LOST_BY_PROXY = re.compile(r"reset before headers(?!.*(connection (failure|timeout)|overflow|refused stream))")


def outcome_of_refusal(response: httpx.Response, body: Mapping[str, Any], reason: str) -> Outcome:
    """A call counts as safe to repeat only with proof."""
    status = response.status_code
    if (status >= 502 and status not in BUSY) or (status == 503 and _LOST_BY_PROXY.search(error_in(body))):
        return Outcome(Ending.UNKNOWN, f"{reason} That comes from a gateway, which may have passed the request on.")
    if status in BUSY and not is_permanent(body):
        return Outcome(Ending.UNAVAILABLE, reason, retry_after=retry_after(response))
    return Outcome(Ending.NOT_STARTED if status == 408 else Ending.FAILED, reason)


def is_permanent(body: Mapping[str, Any]) -> bool:
    """Whether the error is one that waiting will not end, whatever its status says."""
    error = body["error"] if isinstance(body.get("error"), dict) else {}
    return bool(_PERMANENT.search(f"{error.get('code')} {error.get('type')} {error_in(body)}"))


def retry_after(response: httpx.Response) -> float | None:
    """Seconds or a date. A date is counted from the server's own, so that its clock need not agree with ours."""
    given = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
        return min(float(given), LONGEST_WAIT_SECONDS)
    if (then := _timestamp(given)) is None:
        return None
    sent = _timestamp(response.headers.get("Date", "")) or now().timestamp()
    return min(max(0, then - sent), LONGEST_WAIT_SECONDS)


def _timestamp(http_date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def error_in(body: Mapping[str, Any]) -> str:
    """The server's explanation, in any of the usual places."""
    match body:
        case {"error": {"message": str(text), "metadata": {"raw": str(upstream)}}}:  # OpenRouter
            return f"{text}: {upstream}"
        case {"error_description": str(text)} | {"error": {"message": str(text)}} | {"message": str(text)} if text:
            return text
    found = body.get("detail") or body.get("message") or body.get("error") or ""
    return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)


def quote(text: str, secret: str | None) -> str:
    """Makes a server's words fit to show. A complaint about a key can repeat it, or its beginning and its end."""
    if secret:
        words = text.replace(secret, "[token]")[: 2 * MAX_QUOTE_BYTES]
        text = re.sub(r"[^\s\"',:]+", lambda word: "[token]" if _reveals(word[0], secret) else word[0], words)
    return shorten(text.strip(), MAX_QUOTE_BYTES)


def _reveals(word: str, secret: str) -> bool:
    if re.search(r"\*\*|\.\.\.|…|xxx", word) and (secret[:3] in word or secret[-3:] in word):
        return True
    return any(word[start : start + 8] in secret for start in range(len(word) - 7))
