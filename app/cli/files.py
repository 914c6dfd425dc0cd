"""Reading and writing the files that a command is given."""

import sys
from contextlib import nullcontext
from pathlib import Path

from app.cli.failure import Exit, Failure

LARGEST_FILE_BYTES = 8 * 2**20


def read_file(file: Path) -> bytes:
    """`-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as source:
            content = source.read(LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise Failure(Exit.INVALID, f"{file}: cannot be read: {error.strerror}.") from None
    if len(content) > LARGEST_FILE_BYTES:
        raise Failure(Exit.INVALID, f"{file}: is larger than {LARGEST_FILE_BYTES} bytes.")
    return content


def read_text(file: Path) -> str:
    try:
        return read_file(file).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(Exit.INVALID, f"{file}: is not UTF-8 text.") from None


def write_file(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as error:
        raise Failure(Exit.INVALID, f"{file}: cannot be written: {error.strerror}.") from None
