"""The `migrate` command."""

import json
from typing import Annotated, NoReturn

import typer

from app.errors import CannotStart

FOUND_ERRORS = 1
NOT_CHECKED = 2


def migrate(
    check: Annotated[bool, typer.Option("--check", help="Report what needs attention, and change nothing.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Check the way back to CAIPE's service.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Check a database that CAIPE's own service wrote. Run it with the service's settings; it needs no Temporal.

    Exits with 0 if there are at most warnings, 1 if there are errors, and 2 if it could not check.
    """
    if not check:
        _give_up("There is no migration to run: workers adopt the database as it is. Pass --check for a report.")

    # Imported here to keep the other commands and --help quick.
    import asyncio

    from pymongo.errors import PyMongoError

    from app.logs import configure_logs
    from app.migration import check as checking
    from app.settings import load_settings

    configure_logs("ERROR")  # the report says all that the warnings would
    try:
        report = asyncio.run(checking.check(load_settings(), rollback=rollback))
    except CannotStart as error:
        _give_up(f"Cannot check: {error}")
    except PyMongoError as error:
        _give_up(f"Cannot check: MongoDB failed part-way ({type(error).__name__}).")
    # The standard library's JSON is ASCII, so it too is safe on a terminal.
    typer.echo(json.dumps(report.model_dump(), indent=2) if as_json else report.text())
    raise typer.Exit(FOUND_ERRORS if report.count("error") else 0)


def _give_up(reason: str) -> NoReturn:
    typer.echo(reason, err=True)
    raise typer.Exit(NOT_CHECKED)
