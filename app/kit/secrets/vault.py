"""Seals and opens webhook secrets, calling the key provider as seldom as is safe."""

import time
from collections.abc import Callable

import structlog
from cachetools import TTLCache

from app.kit.concurrency.batching import SingleFlight
from app.kit.errors import Unavailable
from app.kit.secrets.envelope import Envelope, encryption_context
from app.kit.secrets.keys import FileKeys, KeyProvider, KmsKeys, SecretError
from app.kit.settings import Settings

CACHED_SECRETS = 10_000
# Checking a signature takes the secret, so without this pause every unsigned request would cost a failing KMS a call.
FAILURE_CACHE_SECONDS = 2

log = structlog.get_logger()


class Vault:
    """Every failure is an `Unavailable` that names the setting to look at."""

    def __init__(
        self, keys: KeyProvider | None, cache_seconds: float, *, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._keys = keys
        self._secrets = TTLCache[Envelope, str](CACHED_SECRETS, cache_seconds, clock)
        self._failures = TTLCache[Envelope, str](CACHED_SECRETS, FAILURE_CACHE_SECONDS, clock)
        self._openings = SingleFlight[Envelope, str]()

    @classmethod
    def of(cls, settings: Settings) -> "Vault":
        keys: KeyProvider | None = None
        if settings.credential_kms_cmk_id:
            keys = KmsKeys(settings.credential_kms_cmk_id, settings.credential_kms_region)
        elif settings.credential_key_file:
            keys = FileKeys(settings.credential_key_file)
        return cls(keys, settings.credential_cache_seconds)

    async def seal(self, task_id: str, secret: str) -> dict[str, str]:
        """The envelope to store, under a fresh data key."""
        keys = self._require_keys()
        try:
            data_key = await keys.generate(encryption_context(task_id))
        except SecretError as failure:
            log.warning("secret_not_sealed", task_id=task_id, reason=str(failure))
            raise Unavailable(f"The webhook secret cannot be encrypted: {failure}. Check {keys.setting}.") from failure
        envelope = Envelope.seal(task_id, secret, data_key, keys.kind)
        self._secrets[envelope] = secret
        return envelope.to_document(keys.key_id)

    async def open(self, task_id: str, envelope: object) -> str:
        """The secret in an envelope, which is taken just as it was stored."""
        keys = self._require_keys()
        try:
            stored = Envelope.from_document(task_id, envelope)
            if (secret := self._secrets.get(stored)) is not None:
                return secret
            if reason := self._failures.get(stored):
                raise SecretError(reason)
            return await self._openings.run(stored, lambda: self._decrypt(keys, stored))
        except SecretError as failure:
            raise Unavailable(f"The webhook secret cannot be decrypted: {failure}. Check {keys.setting}.") from failure

    async def _decrypt(self, keys: KeyProvider, envelope: Envelope) -> str:
        try:
            if envelope.key_provider != keys.kind:
                raise SecretError(f"it was not sealed by the key provider in use, {keys.kind}")
            secret = envelope.open(await keys.unwrap(envelope.wrapped_key, encryption_context(envelope.task_id)))
        except SecretError as failure:
            log.warning("secret_not_opened", task_id=envelope.task_id, reason=str(failure))
            self._failures[envelope] = str(failure)
            raise
        self._secrets[envelope] = secret
        return secret

    def _require_keys(self) -> KeyProvider:
        if self._keys is None:
            raise Unavailable("Webhook secrets need a key: set CREDENTIAL_KMS_CMK_ID or CREDENTIAL_KEY_FILE.")
        return self._keys
