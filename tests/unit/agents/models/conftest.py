import pytest

from app.agents.agents_file import AgentEntry
from app.agents.endpoint import Key
from app.agents.models.hosts import build_model
from tests.support.hosts import KEY
from tests.support.kms import aws_environment


@pytest.fixture
def model_of(scripted, endpoint_at, monkeypatch):
    """A fresh client for the stand-in, as another worker would have it."""
    for name, value in aws_environment(scripted.url).items():
        monkeypatch.setenv(name, value)

    def model_of(dialect, key=KEY, **changes):
        entry = AgentEntry.model_validate({"url": scripted.url, "allow": "everyone"} | dialect.entry | changes)
        key = Key(key, entry.key_header) if key else None
        return build_model(entry, endpoint_at(entry.url, key=key, timeout_seconds=entry.silence_seconds))

    return model_of
