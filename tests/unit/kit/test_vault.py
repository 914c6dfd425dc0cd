import asyncio
import base64
import json

import pytest

from app.kit.errors import Unavailable
from app.kit.secrets.envelope import Envelope
from app.kit.secrets.keys import FileKeys, SecretError, create_key_file
from app.kit.secrets.vault import FAILURE_CACHE_SECONDS, Vault

TASK = "pr-review-9f3c"
CACHE_SECONDS = 60


class CountedKeys(FileKeys):
    unwraps = 0
    down = False

    async def unwrap(self, wrapped, context):
        self.unwraps += 1
        await asyncio.sleep(0)
        if self.down:
            raise SecretError("it is down")
        return await super().unwrap(wrapped, context)


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def keys(tmp_path):
    create_key_file(tmp_path / "key")
    return CountedKeys(tmp_path / "key")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def vault(keys, clock):
    return Vault(keys, CACHE_SECONDS, clock=clock)


@pytest.fixture
def seal_elsewhere(keys):
    return Vault(keys, CACHE_SECONDS).seal


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def test_caipes_known_envelope_opens():
    inner = '{"ciphertext":"Inq3drWJpzb+JPT51J0=","iv":"AAECAwQFBgcICQoL","tag":"G+n9lUSdRCt8WAtRz5ke+A=="}'
    assert Envelope(TASK, "aws-kms", "", in_base64(inner)).open(bytes(range(32))) == "example-secret"


@pytest.mark.parametrize("secret", ["example-secret", "sécret 😀\x00\ud800"])
async def test_a_secret_sealed_by_one_replica_opens_on_another(vault, seal_elsewhere, secret):
    assert await vault.open(TASK, await seal_elsewhere(TASK, secret)) == secret


async def test_sealing_primes_the_cache_until_it_expires(vault, keys, clock):
    envelope = await vault.seal(TASK, "s")
    clock.now = CACHE_SECONDS - 1
    assert (await vault.open(TASK, envelope), keys.unwraps) == ("s", 0)
    clock.now = CACHE_SECONDS + 1
    assert (await vault.open(TASK, envelope), keys.unwraps) == ("s", 1)


async def test_a_cache_time_of_zero_keeps_nothing(keys):
    vault = Vault(keys, 0)
    assert (await vault.open(TASK, await vault.seal(TASK, "s")), keys.unwraps) == ("s", 1)


async def test_a_new_envelope_is_never_answered_with_the_old_secret(vault, seal_elsewhere):
    await vault.seal(TASK, "old")
    assert await vault.open(TASK, await seal_elsewhere(TASK, "new")) == "new"


async def test_a_burst_of_requests_costs_one_call(vault, keys, seal_elsewhere):
    envelope = await seal_elsewhere(TASK, "s")
    for _ in range(2):
        assert await asyncio.gather(*(vault.open(TASK, envelope) for _ in range(20))) == ["s"] * 20
    assert keys.unwraps == 1


async def test_a_failure_is_remembered_only_briefly(vault, keys, clock, seal_elsewhere):
    envelope = await seal_elsewhere(TASK, "s")
    keys.down = True
    for _ in range(5):
        with pytest.raises(Unavailable, match=r"it is down.*CREDENTIAL_KEY_FILE"):
            await vault.open(TASK, envelope)
    assert keys.unwraps == 1
    keys.down, clock.now = False, FAILURE_CACHE_SECONDS + 1
    assert await vault.open(TASK, envelope) == "s"


async def test_an_envelope_cannot_be_moved_to_another_task(vault):
    envelope = await vault.seal(TASK, "s")
    for moved in (envelope, envelope | {"secretRefId": "autonomous-task:other:webhook-secret"}):
        with pytest.raises(Unavailable):
            await vault.open("other", moved)


@pytest.mark.parametrize(
    "damage",
    [
        {"algorithm": "AES-128-CBC"},
        {"keyProvider": "aws-kms"},
        *({"encryptedDek": value} for value in (None, "", "é!", "AAAA")),
        *({"ciphertext": value} for value in (["a"], "", "!", in_base64("{"), in_base64("[]"), in_base64("{}"))),
        {"ciphertext": in_base64(json.dumps({"ciphertext": 1, "iv": 2, "tag": 3}))},
        {"ciphertext": in_base64(json.dumps({"ciphertext": "AAAA", "iv": "AAAA", "tag": "AAAA"}))},
        {"ciphertext": in_base64(json.dumps({"ciphertext": "AAAA", "iv": "A" * 16, "tag": "A" * 22 + "=="}))},
    ],
)
async def test_a_damaged_envelope_is_unavailable_even_while_the_sound_one_is_cached(vault, damage):
    envelope = await vault.seal(TASK, "s")
    with pytest.raises(Unavailable, match="CREDENTIAL_KEY_FILE"):
        await vault.open(TASK, envelope | damage)
    assert await vault.open(TASK, envelope) == "s"


@pytest.mark.parametrize("stored", [None, "text", [], {}])
async def test_anything_else_in_an_envelopes_place_is_unavailable(vault, stored):
    with pytest.raises(Unavailable, match="malformed"):
        await vault.open(TASK, stored)


async def test_without_a_key_both_settings_are_named():
    vault = Vault(None, CACHE_SECONDS)
    for call in (vault.seal(TASK, "s"), vault.open(TASK, {})):
        with pytest.raises(Unavailable, match="CREDENTIAL_KMS_CMK_ID or CREDENTIAL_KEY_FILE"):
            await call
