"""`autonomous dev` and `autonomous console-link`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.cli.invocation import Invocation, Url
from app.cli.output import Exit, Failure, say_line
from app.dev.credential import data_folder
from app.http.console.link import sign_in_link
from app.kit.clock import now
from app.kit.errors import CannotStart

_port = partial(typer.Option, min=1, max=65535)


def dev(
    port: Annotated[int, _port(help="The API's port.")] = 8002,
    data_dir: Annotated[
        Path | None, typer.Option(help="Holds data and logs.", show_default="AUTONOMOUS_HOME, or your data folder")
    ] = None,
    temporal_port: Annotated[int | None, _port(help="Temporal's port.", show_default="7233, or a free one")] = None,
    ui_port: Annotated[int | None, _port(help="Temporal's Web UI's port.", show_default="8233, or a free one")] = None,
    agents_file: Annotated[
        Path | None, typer.Option(help="Your models, agents and tool servers.", show_default="AGENTS_FILE")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="A model, which tasks name as the agent `model`: anthropic:NAME, say. Key: MODEL_API_KEY."),
    ] = None,
    model_url: Annotated[
        str | None, typer.Option(help="Its host, such as Ollama. --model can be left out if that has only one.")
    ] = None,
) -> None:
    """Run everything on this machine: Temporal, MongoDB, the API, a worker and a demo agent.

    Set TEMPORAL_ADDRESS, MONGODB_URI or DYNAMIC_AGENTS_URL to use your own in place of one.
    """
    import asyncio

    from app.dev.agents import ModelEndpoint
    from app.dev.dev import Ports, run_until_stopped

    folder = (data_dir or data_folder()).resolve()
    ports = Ports(port, temporal_port, ui_port)
    endpoint = ModelEndpoint(model_url, model) if model or model_url else None
    try:
        asyncio.run(run_until_stopped(folder, ports, agents_file, endpoint))
    except CannotStart as error:
        sys.exit(str(error))


def console_link(url: Url = None) -> None:
    """Print a link that signs you in to the console of a server with AUTH_MODE=local."""
    server = Invocation(url).api
    if not server.token:
        raise Failure(Exit.INVALID, "Set AUTONOMOUS_TOKEN to the server's LOCAL_TOKEN.")
    say_line(sign_in_link(server.url, server.token, now()))
