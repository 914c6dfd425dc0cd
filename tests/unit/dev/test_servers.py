import sys

import pytest

from app.dev.servers import local_servers, mongodb_process
from app.kit.errors import CannotStart


async def test_servers_that_the_environment_names_are_not_started(tmp_path):
    environ = {"TEMPORAL_ADDRESS": "temporal.example.com:7233", "MONGODB_URI": "mongodb://db.example.com"}
    async with local_servers(tmp_path, ui_port=8233, environ=environ) as servers:
        assert (servers.temporal_address, servers.mongodb_uri) == tuple(environ.values())
        assert (servers.temporal, servers.mongodb, servers.temporal_ui_url) == (None, None, None)
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def without_the_extra(tmp_path, monkeypatch):
    for name in ("PATH", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for module in ("rattler", "secantus"):
        monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.usefixtures("without_the_extra")
async def test_missing_extra_is_named_with_the_alternatives(tmp_path):
    with pytest.raises(CannotStart, match=r"`local` extra .* put `mongod` on PATH, or set MONGODB_URI"):
        await mongodb_process(tmp_path, port=27017)


@pytest.mark.usefixtures("without_the_extra")
async def test_program_on_path_needs_no_extra(tmp_path):
    (tmp_path / "mongod").touch(mode=0o700)
    process = await mongodb_process(tmp_path / "data", port=27017)
    assert process.command[:3] == [str(tmp_path / "mongod"), "--bind_ip", "127.0.0.1"]


@pytest.mark.usefixtures("without_the_extra")
async def test_the_server_that_has_the_data_is_kept(tmp_path, monkeypatch):
    for name in ("secantus", "mongodb"):
        (tmp_path / f"on-{name}" / name).mkdir(parents=True)
        (tmp_path / f"on-{name}" / name / "WiredTiger").touch()
    with pytest.raises(CannotStart, match="needs SecantusDB"):
        await mongodb_process(tmp_path / "on-secantus", port=27017)

    monkeypatch.setattr("app.dev.servers.find_spec", lambda name: name == "secantus")
    with pytest.raises(CannotStart, match="put `mongod` on PATH"):
        await mongodb_process(tmp_path / "on-mongodb", port=27017)

    (tmp_path / "mongod").touch(mode=0o700)
    process = await mongodb_process(tmp_path / "on-secantus", port=27017)
    assert str(tmp_path / "on-secantus" / "secantus") in process.command
