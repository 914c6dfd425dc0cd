import asyncio
import signal
import socket
import sys

import psutil
import pytest

from app.dev.processes import Process, is_listening
from app.kit.errors import CannotStart
from app.kit.ports import LOOPBACK, free_port
from tests.support.local import until_gone

LISTEN = "import socket, sys, time; s = socket.create_server(('127.0.0.1', int(sys.argv[1]))); time.sleep(300)"
FORK = "import subprocess; subprocess.Popen(['sleep', '300'])"
DEAF = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"


@pytest.fixture
def server(tmp_path):
    def server(*statements, port=None, **options):
        port = port or free_port()
        command = [sys.executable, "-c", "\n".join(statements), str(port)]
        return Process("Server", command, log=tmp_path / "logs" / "server.log", port=port, **options)

    return server


async def test_process_listens_once_started_and_can_be_started_again(server):
    process = server(LISTEN)
    for _ in range(2):
        async with process:
            assert process.running
            assert is_listening(process.port)
        assert await process.wait() == -signal.SIGTERM
        assert not is_listening(process.port)


async def test_taken_port_is_named(server):
    with socket.create_server((LOOPBACK, 0)) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(CannotStart, match=f"Server cannot listen on port {port}: Address already in use"):
            await server(LISTEN, port=port).start()
        assert free_port(preferred=port) != port


async def test_early_exit_is_reported_with_the_last_words_of_this_start(server):
    with pytest.raises(CannotStart, match="Server exited with status 1: no disk"):
        await server("print('starting', flush=True)", "raise SystemExit('no disk')").start()
    with pytest.raises(CannotStart, match=r"Server exited with status 3 \(see .*server.log\)"):
        await server("raise SystemExit(3)").start()
    with pytest.raises(CannotStart, match=r"Server exited with status 0 \(see"):
        await server("print('served a request')").start()


async def test_missing_program_is_named(tmp_path):
    with pytest.raises(CannotStart, match=r"Server cannot be started: .*absent"):
        await Process("Server", [tmp_path / "absent"], log=tmp_path / "log").start()


async def test_process_that_ignores_sigterm_is_killed(server):
    async with server(DEAF, LISTEN, grace_seconds=0.1) as process:
        pass
    assert await process.wait() == -signal.SIGKILL


async def test_cancelled_start_leaves_no_process(server):
    process = server("import time; time.sleep(300)")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(process.start(), 0.5)
    assert not process.running


async def test_descendants_end_with_the_process(server):
    async with server(FORK, LISTEN) as process:
        [grandchild] = psutil.Process(process.pid).children()
    await until_gone([grandchild])


async def test_processes_end_when_their_parent_is_killed(server, tmp_path):
    parent = server(
        "import asyncio, pathlib, socket, sys",
        "from app.dev.processes import Process",
        "async def main():",
        f"    await Process('Child', ['sleep', '300'], log=pathlib.Path({str(tmp_path / 'child.log')!r})).start()",
        "    listener = socket.create_server(('127.0.0.1', int(sys.argv[1])))",
        "    await asyncio.sleep(300)",
        "asyncio.run(main())",
    )
    await parent.start()
    descendants = psutil.Process(parent.pid).children()
    assert "sleep" in [process.name() for process in descendants]

    await parent.kill()

    await until_gone(descendants)
