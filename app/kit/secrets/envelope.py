"""CAIPE's `secret_envelope`: a secret under AES-256-GCM, beside its wrapped data key, bound to one task."""

import base64
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from app.kit.secrets.keys import KEY_BYTES, NONCE_BYTES, DataKey, SecretError

_ALGORITHM = "AES-256-GCM"
_TAG_BYTES = 16


@dataclass(frozen=True)
class Envelope:
    """Equal envelopes hold the same secret, so an envelope can serve as a cache key."""

    task_id: str
    key_provider: str
    encrypted_dek: str
    ciphertext: str

    @classmethod
    def seal(cls, task_id: str, secret: str, key: DataKey, key_provider: str) -> Self:
        nonce = os.urandom(NONCE_BYTES)
        sealed = AESGCM(key.plain).encrypt(nonce, secret.encode(errors="surrogatepass"), _reference(task_id).encode())
        parts = {"ciphertext": sealed[:-_TAG_BYTES], "iv": nonce, "tag": sealed[-_TAG_BYTES:]}
        inner = json.dumps({name: _encode(part) for name, part in parts.items()}, separators=(",", ":"))
        return cls(task_id, key_provider, _encode(key.wrapped), _encode(inner.encode()))

    @classmethod
    def from_document(cls, task_id: str, document: object) -> Self:
        match document:
            case {
                "secretRefId": reference,
                "algorithm": algorithm,
                "keyProvider": str(key_provider),
                "encryptedDek": str(encrypted_dek),
                "ciphertext": str(ciphertext),
            } if algorithm == _ALGORITHM:
                if reference != _reference(task_id):
                    raise SecretError("its envelope belongs to another task")
                return cls(task_id, key_provider, encrypted_dek, ciphertext)
        raise SecretError("its envelope is malformed")

    def to_document(self, key_id: str) -> dict[str, str]:
        return {
            "secretRefId": _reference(self.task_id),
            "algorithm": _ALGORITHM,
            "ciphertext": self.ciphertext,
            "encryptedDek": self.encrypted_dek,
            "keyProvider": self.key_provider,
            "cmkId": key_id,
        }

    @property
    def wrapped_key(self) -> bytes:
        return _decode(self.encrypted_dek)

    def open(self, key: bytes) -> str:
        try:
            inner = json.loads(_decode(self.ciphertext))
            ciphertext, nonce, tag = (_decode(inner[name]) for name in ("ciphertext", "iv", "tag"))
            if (len(key), len(nonce), len(tag)) != (KEY_BYTES, NONCE_BYTES, _TAG_BYTES):
                raise SecretError("its envelope is malformed")
            plain = AESGCM(key).decrypt(nonce, ciphertext + tag, _reference(self.task_id).encode())
            return plain.decode(errors="surrogatepass")
        except (InvalidTag, ValueError, KeyError, TypeError) as error:
            raise SecretError("its envelope is damaged") from error


def encryption_context(task_id: str) -> Mapping[str, str]:
    return {"purpose": "credential-secret", "secretRefId": _reference(task_id)}


def _reference(task_id: str) -> str:
    return f"autonomous-task:{task_id}:webhook-secret"


def _encode(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _decode(text: str) -> bytes:
    with suppress(ValueError):
        if raw := base64.b64decode(text, validate=True):
            return raw
    raise SecretError("its envelope is malformed")
