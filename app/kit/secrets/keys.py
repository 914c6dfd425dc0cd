"""Where data keys come from: AWS KMS, or a key file where there is no AWS."""

import asyncio
import base64
import hashlib
import json
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from app.kit.errors import CannotStart

if TYPE_CHECKING:
    from mypy_boto3_kms import KMSClient

KEY_BYTES = 32
NONCE_BYTES = 12

_KMS_THREADS = 8

T = TypeVar("T")


class SecretError(Exception):
    """A secret cannot be sealed or opened. The text says why, and is safe to show to anyone."""


@dataclass(frozen=True)
class DataKey:
    plain: bytes = field(repr=False)
    wrapped: bytes


class KeyProvider(Protocol):
    """A key that is wrapped under one context unwraps only under the same one. Both calls raise `SecretError`."""

    kind: str  # the envelope's `keyProvider`
    key_id: str  # the envelope's `cmkId`
    setting: str  # for an operator to look at when it fails

    async def generate(self, context: Mapping[str, str]) -> DataKey: ...

    async def unwrap(self, wrapped: bytes, context: Mapping[str, str]) -> bytes: ...


class KmsKeys:
    kind = "aws-kms"
    setting = "CREDENTIAL_KMS_CMK_ID"

    def __init__(self, cmk_id: str, region: str | None, *, deadline_seconds: float = 8) -> None:
        self.key_id = cmk_id.strip()
        self._region = region
        self._deadline_seconds = deadline_seconds
        # Threads of its own, so that a KMS that hangs cannot use up those that the rest of the process shares.
        self._threads = ThreadPoolExecutor(_KMS_THREADS, thread_name_prefix="kms")
        self._client: KMSClient | None = None
        self._client_lock = threading.Lock()

    async def generate(self, context: Mapping[str, str]) -> DataKey:
        reply = await self._call(
            lambda kms: kms.generate_data_key(KeyId=self.key_id, NumberOfBytes=KEY_BYTES, EncryptionContext=context)
        )
        return DataKey(reply["Plaintext"], reply["CiphertextBlob"])

    async def unwrap(self, wrapped: bytes, context: Mapping[str, str]) -> bytes:
        # No key is named, so envelopes still open after the operator moves to another key.
        return await self._call(lambda kms: kms.decrypt(CiphertextBlob=wrapped, EncryptionContext=context)["Plaintext"])

    async def _call(self, request: Callable[["KMSClient"], T]) -> T:
        try:
            async with asyncio.timeout(self._deadline_seconds):
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._call_blocking, request)
        except TimeoutError as error:
            raise SecretError("KMS did not answer in time") from error

    def _call_blocking(self, request: Callable[["KMSClient"], T]) -> T:
        from botocore.exceptions import ClientError, NoCredentialsError

        try:
            return request(self._connect())
        except ClientError as error:
            # Only the code: the message names the account and the role, and senders see this text.
            raise SecretError(f"KMS answered {error.response.get('Error', {}).get('Code')}") from error
        except NoCredentialsError as error:
            self._client = None  # A client looks for credentials only when it is built.
            raise SecretError("no AWS credentials were found") from error
        except Exception as error:
            raise SecretError(f"KMS could not be called ({type(error).__name__})") from error

    def _connect(self) -> "KMSClient":
        # boto3 is slow to import and large, and a process that handles no webhook secret never needs it.
        import boto3
        from botocore.config import Config

        config = Config(connect_timeout=1, read_timeout=2, retries={"mode": "standard", "total_max_attempts": 2})
        with self._client_lock:
            client = self._client or boto3.Session().client("kms", region_name=self._region, config=config)
            self._client = client
            return client


class FileKeys:
    """Wraps data keys with AES-256-GCM, under a key that a file holds in base64."""

    kind = "key-file"
    setting = "CREDENTIAL_KEY_FILE"

    def __init__(self, path: Path) -> None:
        try:
            key = base64.b64decode(path.read_bytes().strip(), validate=True)
        except OSError as error:
            raise CannotStart(f"{self.setting} ({path}) cannot be read: {error.strerror}.") from error
        except ValueError:
            key = b""
        if len(key) != KEY_BYTES:
            raise CannotStart(
                f"{self.setting} ({path}) must hold {KEY_BYTES} bytes in base64, as `openssl rand -base64 32` prints."
            )
        self.key_id = f"sha256:{hashlib.sha256(key).hexdigest()[:16]}"
        self._cipher = AESGCM(key)

    async def generate(self, context: Mapping[str, str]) -> DataKey:
        plain, nonce = os.urandom(KEY_BYTES), os.urandom(NONCE_BYTES)
        return DataKey(plain, nonce + self._cipher.encrypt(nonce, plain, _canonical(context)))

    async def unwrap(self, wrapped: bytes, context: Mapping[str, str]) -> bytes:
        try:
            return self._cipher.decrypt(wrapped[:NONCE_BYTES], wrapped[NONCE_BYTES:], _canonical(context))
        except (InvalidTag, ValueError) as error:
            raise SecretError("the key file is not the one that sealed it") from error


def create_key_file(path: Path) -> None:
    """Makes a key that only its owner can read. A file that exists is left alone."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(base64.b64encode(os.urandom(KEY_BYTES)) + b"\n")
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise CannotStart(f"{FileKeys.setting} ({path}) cannot be created: {error.strerror}.") from error


def _canonical(context: Mapping[str, str]) -> bytes:
    return json.dumps(dict(context), sort_keys=True).encode()
