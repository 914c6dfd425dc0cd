"""An OpenID Connect issuer, at the wire: discovery, a key set, and tokens signed with its key.

async with StandInIssuer().serving() as issuer:
    headers = {"Authorization": f"Bearer {issuer.token(email='owner@example.com')}"}
"""

import time
import uuid
from contextlib import asynccontextmanager

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from fastapi import FastAPI, HTTPException

from tests.support.serving import serve


class StandInIssuer:
    def __init__(self, audience="autonomous-agents"):
        self.audience = audience
        self.url = None  # the issuer's name, known once it is served
        self.down = False  # answer 503 to everything
        self.lookups = 0  # requests for the discovery document, answered or not
        self.rotate()

        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self._discovery)
        self.app.get("/keys")(self._key_set)

    @asynccontextmanager
    async def serving(self):
        async with serve(self.app) as self.url:
            yield self

    def rotate(self):
        """Sign with a new key, and publish only that one."""
        self.key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.key_id = str(uuid.uuid4())
        public = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.published = [{**public, "kid": self.key_id, "use": "sig", "alg": "RS256"}]

    def claims(self, **claims):
        """Valid claims, changed by `claims`. One that is given as None is left out."""
        usual = {
            "iss": self.url,
            "aud": self.audience,
            "exp": int(time.time()) + 3600,
            "sub": "owner-subject",
            "email": "owner@example.com",
        }
        return {name: value for name, value in (usual | claims).items() if value is not None}

    def token(self, **claims):
        return jwt.encode(self.claims(**claims), self.key, "RS256", headers={"kid": self.key_id})

    async def _discovery(self):
        self.lookups += 1
        return self._unless_down({"issuer": self.url, "jwks_uri": f"{self.url.rstrip('/')}/keys"})

    async def _key_set(self):
        return self._unless_down({"keys": self.published})

    def _unless_down(self, document):
        if self.down:
            raise HTTPException(503)
        return document
