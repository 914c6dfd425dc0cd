"""A tool server that is a child process.

The SDK's own transport would give it more of our environment, and hold a line of any length in memory.
"""

import asyncio
import re
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import CONNECTION_CLOSED, ErrorData, JSONRPCError, jsonrpc_message_adapter

from app.agents.interface import CallError, Ending
from app.agents.refusals import quote
from app.agents.text import as_sentences
from app.agents.tools.connection import MAX_MESSAGE_BYTES, TOO_LARGE, Retire
from app.kit.concurrency.background import Background
from app.kit.processes import reaper

EXIT_SECONDS = 2.0
CHUNK_BYTES = 64 * 1024
KEPT_BYTES = 500  # of the error output, and of each end of a line that is too long

# Python's SDK puts a reply's id first, and TypeScript's last.
_REPLY_ID = re.compile(rb'\A\{[^{\[]*?"id": ?(\d{1,18})\b|"id": ?(\d{1,18})[^{}\[\]]*\}\s*\Z')


@dataclass(frozen=True)
class Program:
    title: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)  # all that it gets
    secrets: Sequence[str] = field(repr=False)  # which no quote of its words may show

    @asynccontextmanager
    async def connect(self, retire: Retire) -> AsyncIterator[Any]:
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage](0)
        outgoing, from_session = anyio.create_memory_object_stream[SessionMessage](0)
        child, last_words = await self._start(), bytearray()
        with reaper(child.pid), to_session, incoming, outgoing, from_session:
            async with aclosing(Background()) as pipes:
                reading = pipes.start(_read(child, to_session, retire))
                pipes.start(_write(child, from_session, retire))
                listening = pipes.start(_keep_last_words(child, last_words))
                try:
                    yield incoming, outgoing
                except Exception:  # from the handshake, so the server has seen nothing of any run
                    if not reading.done():
                        raise
                    await asyncio.wait([listening], timeout=EXIT_SECONDS)
                    raise CallError(Ending.NOT_STARTED, self._ended_early(last_words)) from None
                finally:
                    await _ask_to_exit(child)

    async def _start(self) -> Process:
        try:
            # Its own session keeps a terminal's Ctrl-C from it, and lets its children be ended with it.
            return await asyncio.create_subprocess_exec(
                *self.command, env=self.environment, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            reason = f"{self.title} cannot be started ({cause}). Check its command in AGENTS_FILE."
            if isinstance(error, FileNotFoundError):
                reason += " Its first entry must be the program alone, as a path or a name on the service's PATH."
            raise CallError(Ending.FAILED, reason) from None

    def _ended_early(self, last_words: bytearray) -> str:
        words = " ".join(last_words.decode(errors="replace").split())
        for secret in self.secrets:
            words = quote(words, secret)
        return as_sentences(f"{self.title} ended as it started.", words, "Check its command and env in AGENTS_FILE.")


async def _read(child: Process, session: ObjectSendStream[SessionMessage], retire: Retire) -> None:
    assert child.stdout
    line, too_long = bytearray(), False
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        while chunk := await child.stdout.read(CHUNK_BYTES):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                if message := (_refusal if too_long else _parsed)(line + end):
                    await session.send(message)
                line, too_long = bytearray(), False
                await asyncio.sleep(0)  # a flood never waits, and would starve the worker's other runs
            line += rest
            if len(line) > MAX_MESSAGE_BYTES:
                line, too_long = line[:KEPT_BYTES] + line[-KEPT_BYTES:], True
    retire()
    await session.aclose()


def _parsed(line: bytearray) -> SessionMessage | None:
    if not line.lstrip().startswith(b"{"):  # servers also print banners and logs here
        return None
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
    except ValueError:
        return _refusal(line, "the reply was not valid JSON-RPC")


def _refusal(line: bytearray, cause: str = TOO_LARGE) -> SessionMessage | None:
    """Fails the one call that the line answers, and spares the others that share the process."""
    if not (found := _REPLY_ID.search(line[:KEPT_BYTES] + line[-KEPT_BYTES:])) or b'"jsonrpc"' not in line:
        return None
    error = ErrorData(code=CONNECTION_CLOSED, message=cause)
    return SessionMessage(JSONRPCError(jsonrpc="2.0", id=int(found[1] or found[2]), error=error))


async def _write(child: Process, session: ObjectReceiveStream[SessionMessage], retire: Retire) -> None:
    assert child.stdin
    with suppress(ConnectionError, RuntimeError, anyio.ClosedResourceError):  # uvloop's error for a closed pipe
        async for each in session:
            child.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await child.stdin.drain()
    retire()


async def _keep_last_words(child: Process, kept: bytearray) -> None:
    """A server's error output can quote what it was sent, so it is never logged."""
    assert child.stderr
    while chunk := await child.stderr.read(CHUNK_BYTES):
        kept[:] = (kept + chunk)[-KEPT_BYTES:]
        await asyncio.sleep(0)


async def _ask_to_exit(child: Process) -> None:
    """As the protocol says: by closing its input, then by a signal. The reaper kills what is left."""
    assert child.stdin
    for ask in (child.stdin.close, child.terminate):
        with suppress(ProcessLookupError, TimeoutError):
            ask()
            await asyncio.wait_for(child.wait(), EXIT_SECONDS)
