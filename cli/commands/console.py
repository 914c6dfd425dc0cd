"""`autonomous console-link`."""

from app.clock import now
from app.console.link import sign_in_link
from cli.client import connect
from cli.failure import Exit, Failure
from cli.options import Url
from cli.output import say_line


def console_link(url: Url = None) -> None:
    """Print a link that signs you in to the console of a server with AUTH_MODE=local."""
    client = connect(url)
    if not client.server.token:
        raise Failure(Exit.INVALID, "Set AUTONOMOUS_TOKEN to the server's LOCAL_TOKEN.")
    say_line(sign_in_link(client.server.url, client.server.token, now()))
