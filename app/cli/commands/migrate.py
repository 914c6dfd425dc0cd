"""`autonomous migrate`."""

from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

import typer

from app.cli.invocation import AsJson
from app.cli.output import Exit, Failure, say, say_json
from app.kit.errors import CannotStart


class Caipe(StrEnum):
    V0_6 = "0.6.0"
    LATER = "later"


def migrate(
    check: Annotated[bool, typer.Option("--check", help="Report what needs attention, and change nothing.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Check the way back to CAIPE's service.")] = False,
    caipe: Annotated[Caipe | None, typer.Option(help="Your CAIPE's version. Otherwise it may be either.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check a database that CAIPE's own service wrote. Run it with the service's settings; it needs no Temporal.

    Exits with 0 if there are at most warnings, 1 if there are errors, and 2 if it could not check.
    """
    if not check:
        reason = "There is no migration to run: workers adopt the database as it is. Pass --check for a report."
        raise Failure(Exit.INVALID, reason)

    import asyncio

    from pymongo.errors import PyMongoError

    from app.kit.logs import configure_logs
    from app.kit.settings import load_settings
    from app.ops.migration.check import check_database

    configure_logs("ERROR")  # the report says all that the warnings would
    from_0_6 = caipe is Caipe.V0_6 if caipe else None
    try:
        report = asyncio.run(check_database(load_settings(), rollback=rollback, from_0_6=from_0_6))
    except CannotStart as error:
        raise Failure(Exit.INVALID, f"Cannot check: {error}") from None
    except PyMongoError as error:
        raise Failure(Exit.INVALID, f"Cannot check: MongoDB failed part-way ({type(error).__name__}).") from None
    if as_json:
        say_json(asdict(report))
    else:
        say(report.text())
    if report.count("error"):
        raise Failure(Exit.NO)
