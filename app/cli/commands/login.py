"""`autonomous login` and `autonomous logout`."""

import os

from app.cli.client import ApiError, Client, checked_url
from app.cli.credentials.logins import Login, LoginFile
from app.cli.credentials.machines import machine_token
from app.cli.credentials.tokens import claims_of, require_tls
from app.cli.invocation import Invocation
from app.cli.output import Exit, Failure, say_line, warn


def login(cli: Invocation) -> None:
    """Sign in to a server, through a browser on any device."""
    from app.cli.credentials.issuer import IssuerClient

    server = require_tls(_server(cli))
    try:
        offered = Client(server, None).get("/login")
    except ApiError as refusal:
        if refusal.status != 404:
            raise
        raise Failure(Exit.INVALID, f"{server} has no OIDC sign-in. Is it the server's public address?") from None
    begun = Login(server, offered["issuer"], offered["client_id"], offered["audience"])
    issuer = IssuerClient(begun.issuer, begun.client_id)
    signed_in = begun.with_tokens(issuer.device_tokens(offered["scope"], begun.audience, _ask_to_confirm))
    Client(server, signed_in.token).get("/tasks", limit=1)  # a token that the server refuses is not kept
    LoginFile(server).save(signed_in)

    email = claims_of(signed_in.token).get("email")
    cli.report({"url": server, "email": email}, f"Signed in to {server} as {email}.")
    if not signed_in.refresh_token:
        warn("The issuer gave no refresh token, so this sign-in is short. OIDC_SCOPE may need offline_access.")
    if os.environ.get("AUTONOMOUS_TOKEN") or machine_token(server):
        warn("The environment holds a token or a machine's credentials, which commands use in place of this sign-in.")
    if not os.environ.get("AUTONOMOUS_URL"):
        say_line(f"Set AUTONOMOUS_URL={server} to send commands there.", stderr=True)


def logout(cli: Invocation) -> None:
    """Forget the sign-in to a server, and revoke it at the issuer."""
    from app.cli.credentials.issuer import IssuerClient

    ended = LoginFile(server := _server(cli)).remove()
    if ended and ended.refresh_token:
        try:
            IssuerClient(ended.issuer, ended.client_id).revoke(ended.refresh_token)
        except Failure as failure:
            warn(f"The sign-in was not revoked at the issuer. {failure.lines[0]}")
    cli.report({"url": server}, f"Signed out of {server}." if ended else f"You were not signed in to {server}.")


def _server(cli: Invocation) -> str:
    if not cli.url:
        raise Failure(Exit.INVALID, "Name the server with --url or AUTONOMOUS_URL.")
    return checked_url(cli.url)


def _ask_to_confirm(address: str, code: str) -> None:
    say_line(f"Open {address} and confirm the code {code}", stderr=True)
