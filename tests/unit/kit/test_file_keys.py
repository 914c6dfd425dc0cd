import base64
import stat

import pytest

from app.kit.errors import CannotStart
from app.kit.secrets.keys import FileKeys, SecretError, create_key_file

CONTEXT = {"purpose": "test"}


async def test_a_key_file_is_private_and_is_made_only_once(tmp_path):
    path = tmp_path / "new" / "key"
    create_key_file(path)
    key = await FileKeys(path).generate(CONTEXT)
    create_key_file(path)
    assert await FileKeys(path).unwrap(key.wrapped, CONTEXT) == key.plain
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_data_key_needs_the_same_file_and_the_same_context(tmp_path):
    for name in "ab":
        create_key_file(tmp_path / name)
    key = await FileKeys(tmp_path / "a").generate(CONTEXT)
    for name, context in (("b", CONTEXT), ("a", {"purpose": "other"})):
        with pytest.raises(SecretError):
            await FileKeys(tmp_path / name).unwrap(key.wrapped, context)


@pytest.mark.parametrize("content", [b"", b"a passphrase!", b"\xff" * 32, base64.b64encode(bytes(16))])
def test_a_malformed_key_file_stops_the_start(tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(CannotStart, match=r"CREDENTIAL_KEY_FILE.*32 bytes in base64"):
        FileKeys(tmp_path / "key")


@pytest.mark.parametrize("use", [FileKeys, create_key_file])
def test_an_unusable_path_stops_the_start(tmp_path, use):
    (tmp_path / "file").touch()
    with pytest.raises(CannotStart, match=r"CREDENTIAL_KEY_FILE.*cannot be"):
        use(tmp_path / "file" / "key")
