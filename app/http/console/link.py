"""The sign-in link of `AUTH_MODE=local`. A browser may remember it, so it holds a ticket that expires."""

import hmac
from datetime import datetime, timedelta

from app.kit.errors import Unauthorized

TICKET_LIFETIME = timedelta(days=1)


def sign_in_link(url: str, token: str, now: datetime) -> str:
    """The ticket is in the fragment, which reaches no log and no Referer header."""
    return f"{url}/console/#ticket={_ticket(token, str(int((now + TICKET_LIFETIME).timestamp())))}"


def check_ticket(ticket: str, token: str, now: datetime) -> None:
    expiry = ticket.partition(".")[0]
    if not hmac.compare_digest(ticket.encode(), _ticket(token, expiry).encode()):
        raise Unauthorized("This link was not made for this server.")
    if int(expiry) < now.timestamp():
        raise Unauthorized("This link has expired. `autonomous console-link` prints a new one.")


def _ticket(token: str, expiry: str) -> str:
    return f"{expiry}.{hmac.new(token.encode(), f'console {expiry}'.encode(), 'sha256').hexdigest()[:32]}"
