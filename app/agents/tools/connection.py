"""One session with a tool server, which many calls share."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version

from mcp import Client, ClientSession
from mcp.client import Transport
from mcp.types import Implementation, PaginatedRequestParams, ToolListChangedNotification

from app.agents.tools.interface import ListedTool
from app.agents.tools.results import listed
from app.kit.concurrency.background import Background

START_SECONDS = 120.0  # npx may have to download the server
IDLE_SECONDS = 600.0
LISTING_SECONDS = 30.0  # how long a list of tools is trusted
MAX_TOOLS = 2000
MAX_PAGES = 100
MAX_MESSAGE_BYTES = 16 * 2**20
TOO_LARGE = f"the reply was larger than {MAX_MESSAGE_BYTES // 2**20} MiB"

Retire = Callable[[], None]


class TooManyTools(Exception):
    pass


class Connection:
    """A retired connection is given no new calls, and closes when those under way have ended.

    So one call that hangs gets the next a fresh session or process, and cuts off no other run's call.
    """

    def __init__(self, transport: Callable[[Retire], Transport], background: Background, forget: Retire) -> None:
        self.retired = False
        self._forget = forget
        self._users = 0
        self._timer: asyncio.TimerHandle | None = None
        self._settled = asyncio.Event()
        self._session: ClientSession | None = None
        self._failure: Exception = ConnectionError()
        self._listing = asyncio.Lock()
        self._tools: dict[str, ListedTool] = {}
        self._tools_expire = 0.0
        self._task = background.start(self._hold(transport))

    @property
    def opened(self) -> bool:
        return self._session is not None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._close_when_unused()

    def retire(self) -> None:
        if not self.retired:
            self.retired = True
            self._forget()
            self._close_when_unused()

    async def session(self) -> ClientSession:
        await self._settled.wait()
        if self._session is None:
            raise self._failure
        return self._session

    async def tools(self) -> dict[str, ListedTool]:
        session = await self.session()
        async with self._listing:
            if time.monotonic() >= self._tools_expire:
                self._tools = await _list_tools(session)
                self._tools_expire = time.monotonic() + LISTING_SECONDS
        return self._tools

    async def _hold(self, transport: Callable[[Retire], Transport]) -> None:
        """The SDK's client must be entered and left by one task."""
        client = Client(
            transport(self.retire),
            client_info=Implementation(name="autonomous-agents", version=version("autonomous-agents")),
            message_handler=self._notice,
            validate_tool_results=False,  # that would apply a stranger's schema in this process
            cache=None,
        )
        try:
            async with asyncio.timeout(START_SECONDS) as starting, client:
                starting.reschedule(None)
                self._session = client.session
                self._settled.set()
                await asyncio.Future()
        except Exception as error:
            self._failure = error
            while isinstance(self._failure, ExceptionGroup):
                self._failure = self._failure.exceptions[0]
        finally:
            self._settled.set()
            self.retire()

    async def _notice(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._tools_expire = 0.0

    def _close_when_unused(self) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._users:
            self._timer = asyncio.get_running_loop().call_later(0 if self.retired else IDLE_SECONDS, self._close)

    def _close(self) -> None:
        if not self._users:
            self.retire()
            if not self._task.cancelling():
                self._task.cancel()


async def _list_tools(session: ClientSession) -> dict[str, ListedTool]:
    tools: dict[str, ListedTool] = {}
    params, size = None, 0
    for _ in range(MAX_PAGES):
        page = await session.list_tools(params=params)
        tools |= listed(page.tools)
        size += len(page.model_dump_json())
        if len(tools) > MAX_TOOLS or size > MAX_MESSAGE_BYTES:
            break
        if not page.next_cursor:
            return tools
        params = PaginatedRequestParams(cursor=page.next_cursor)
    raise TooManyTools
