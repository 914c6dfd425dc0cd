"""`autonomous console-link`."""

from app.cli.client import connect
from app.cli.failure import Exit, Failure
from app.cli.options import Url
from app.cli.output import say_line
from app.http.console.link import sign_in_link
from app.kit.clock import now


def console_link(url: Url = None) -> None:
    """Print a link that signs you in to the console of a server with AUTH_MODE=local."""
    client = connect(url)
    if not client.server.token:
        raise Failure(Exit.INVALID, "Set AUTONOMOUS_TOKEN to the server's LOCAL_TOKEN.")
    say_line(sign_in_link(client.server.url, client.server.token, now()))
