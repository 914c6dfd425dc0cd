import base64
import json
import socket
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from app.kit.errors import Unavailable
from app.kit.secrets.keys import KmsKeys
from app.kit.secrets.vault import Vault
from tests.support.kms import REGION, aws_environment, kms_client, running_kms

TASK = "pr-review-9f3c"
REFERENCE = f"autonomous-task:{TASK}:webhook-secret"


@pytest.fixture(scope="module")
def kms():
    with running_kms() as environment:
        yield environment


@pytest.fixture
def vault_on(monkeypatch):
    def build(environment, cmk_id, **options):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return Vault(KmsKeys(cmk_id, REGION, **options), 0)

    return build


async def test_caipe_can_open_what_we_seal(kms, vault_on):
    cmk_id = kms["CREDENTIAL_KMS_CMK_ID"]
    envelope = await vault_on(kms, f" {cmk_id} ").seal(TASK, "sécret")

    key = kms_client(kms).decrypt(
        CiphertextBlob=base64.b64decode(envelope.pop("encryptedDek")),
        EncryptionContext={"purpose": "credential-secret", "secretRefId": REFERENCE},
    )["Plaintext"]
    inner = json.loads(base64.b64decode(envelope.pop("ciphertext")))
    ciphertext, nonce, tag = (base64.b64decode(inner[name]) for name in ("ciphertext", "iv", "tag"))
    assert AESGCM(key).decrypt(nonce, ciphertext + tag, REFERENCE.encode()).decode() == "sécret"
    assert (len(key), len(nonce), len(tag)) == (32, 12, 16)
    assert envelope == {"secretRefId": REFERENCE, "algorithm": "AES-256-GCM", "keyProvider": "aws-kms", "cmkId": cmk_id}


async def test_an_envelope_still_opens_after_the_configured_key_changes(kms, vault_on):
    envelope = await vault_on(kms, kms["CREDENTIAL_KMS_CMK_ID"]).seal(TASK, "s")
    assert await vault_on(kms, "alias/another").open(TASK, envelope) == "s"


async def test_kms_refuses_an_envelope_that_was_moved_to_another_task(kms, vault_on):
    vault = vault_on(kms, kms["CREDENTIAL_KMS_CMK_ID"])
    moved = await vault.seal("other", "s") | {"secretRefId": REFERENCE}
    with pytest.raises(Unavailable, match=r"InvalidCiphertextException.*CREDENTIAL_KMS_CMK_ID"):
        await vault.open(TASK, moved)


async def test_a_refusal_gives_its_code_and_nothing_of_the_account(kms, vault_on):
    with pytest.raises(Unavailable, match=r"NotFoundException.*CREDENTIAL_KMS_CMK_ID") as failure:
        await vault_on(kms, "alias/absent").seal(TASK, "s")
    assert "arn:" not in str(failure.value)


async def test_a_kms_that_is_down_is_unavailable(vault_on):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        vault = vault_on(aws_environment("http://{}:{}".format(*not_listening.getsockname())), "alias/any")
        with pytest.raises(Unavailable, match=r"could not be called.*CREDENTIAL_KMS_CMK_ID"):
            await vault.seal(TASK, "s")


async def test_a_kms_that_hangs_is_unavailable(vault_on):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = aws_environment("http://{}:{}".format(*silent.getsockname()))
        with pytest.raises(Unavailable, match=r"did not answer in time.*CREDENTIAL_KMS_CMK_ID"):
            await vault_on(environment, "alias/any", deadline_seconds=0.2).seal(TASK, "s")
        # The call's thread reads the environment, which must not be restored before it has connected.
        silent.accept()[0].close()
        silent.accept()[0].close()


def test_boto3_is_not_imported_until_a_key_is_needed():
    script = (
        "import sys; from app.kit.secrets.keys import KmsKeys; KmsKeys('k', None); print('botocore' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
