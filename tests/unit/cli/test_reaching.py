"""The command against small servers of the test's own."""

import fcntl
import subprocess
import sys
import tomllib

import pytest
from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse, StreamingResponse

from app.cli.client import Client, find_server
from app.cli.output import Failure
from app.dev.credential import LocalCredential, persistent_token, write_credential
from app.kit.ports import free_port
from tests.support.paths import ROOT
from tests.support.serving import serve
from tests.support.terminal import Terminal

DEV_URL = "http://127.0.0.1:8002"


@pytest.fixture
def dev(tmp_path, monkeypatch):
    """What a running `dev` leaves in its folder: the token, and the lock that it holds."""
    monkeypatch.setenv("AUTONOMOUS_HOME", str(tmp_path))
    monkeypatch.delenv("AUTONOMOUS_TOKEN", raising=False)
    write_credential(tmp_path, LocalCredential(DEV_URL, token := persistent_token(tmp_path)))
    with (tmp_path / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield token, lock


@pytest.mark.parametrize("exported", [False, True])
def test_the_token_of_dev_goes_to_that_dev_alone(dev, monkeypatch, exported):
    token, lock = dev
    if exported:
        monkeypatch.setenv("AUTONOMOUS_TOKEN", token)
    assert find_server(None) == find_server(f"{DEV_URL}/") == Client(DEV_URL, token)
    assert find_server("https://agents.example.com").token is None

    lock.close()  # as when it is killed, and something else may take its port
    assert find_server(None) is None
    assert find_server(DEV_URL).token is None


def test_another_token_does_not_go_to_dev(dev, monkeypatch):
    monkeypatch.setenv("AUTONOMOUS_TOKEN", "another")
    assert find_server("https://agents.example.com/api/v1") == Client("https://agents.example.com", "another")
    with pytest.raises(Failure, match="name its server"):
        find_server(None)


@pytest.mark.parametrize("url", ["example.com", "file:///x", "http://me:secret@example.com", "http://a:b", "http://["])
def test_an_unusable_url_is_refused(dev, url):
    with pytest.raises(Failure, match="must be like"):
        find_server(url)


def test_help_imports_none_of_the_servers_libraries():
    script = "import sys, app.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    heavy = {"fastapi", "httpx", "pydantic", "pymongo", "temporalio", "boto3", "rich", "yaml", "structlog"}
    assert heavy.isdisjoint(loaded)


async def test_the_version_is_the_packages_and_needs_no_server(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (await Terminal(tmp_path)("--version")).out == f"autonomous {project['version']}\n"


async def test_a_server_that_is_down_is_one_line(tmp_path):
    result = await Terminal(tmp_path)("runs", "list", "--url", url := f"http://127.0.0.1:{free_port()}", exits=5)
    assert result.err == f"{url} did not answer (Connection refused). Is it running?\n"


async def test_a_redirect_is_not_followed(tmp_path):
    app, reached = FastAPI(), []
    app.get("/api/v1/tasks")(lambda: RedirectResponse("/elsewhere"))
    app.get("/elsewhere")(lambda: reached.append(True))
    async with serve(app) as url:
        result = await Terminal(tmp_path, AUTONOMOUS_TOKEN="t")("tasks", "list", "--url", url, exits=5)
    assert "HTTP 307" in result.err
    assert not reached


async def test_following_goes_on_where_a_broken_stream_stopped(tmp_path):
    app = FastAPI()
    streams = {
        "": 'id: 0-live-1\nevent: text\ndata: {"text": "One, "}\n\nid: 0-live-2\nevent: text\ndata: {"te',
        "0-live-1": ': keep-alive\n\nid: 0-live-2\nevent: text\ndata: {"text": "two."}\n\nevent: end\ndata: {}\n\n',
    }
    streams[""] = 'event: warning\ndata: {"message": "A tool is down."}\n\n' + streams[""]

    @app.get("/api/v1/runs/r/events")
    def events(request: Request):
        return StreamingResponse(iter([streams[request.headers["last-event-id"]]]))

    app.get("/api/v1/runs/r")(lambda: {"state": "success", "steps": [], "response_full": "One, two."})
    async with serve(app) as url:
        result = await Terminal(tmp_path)("runs", "follow", "r", "--url", url)
    assert (result.out, result.err) == ("One, two.\n", "Warning: A tool is down.\n")
