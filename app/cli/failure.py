"""How a command ends when it does not succeed."""

from enum import IntEnum


class Exit(IntEnum):
    NO = 1  # the command worked, and its answer is bad news
    INVALID = 2
    NOT_FOUND = 3
    DENIED = 4
    UNAVAILABLE = 5
    NEEDS_REVIEW = 6
    TIMED_OUT = 7
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class Failure(Exception):
    """`main` prints the lines, and exits with the code."""

    def __init__(self, code: Exit, *lines: str) -> None:
        super().__init__(*lines)
        self.code, self.lines = code, lines
