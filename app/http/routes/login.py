"""The route that tells `autonomous login` where to sign in."""

from pydantic import BaseModel, Field

from app.http.dependencies import Part
from app.http.routing import json_router
from app.kit.settings import Settings

router = json_router("service")


class LoginSettings(BaseModel):
    issuer: str
    client_id: str = Field(description="A public client that may use the device flow.")
    audience: str = Field(description="Whom a bearer token must be addressed to.")
    scope: str


@router.get("/login")
async def get_login_settings(settings: Part[Settings]) -> LoginSettings:
    """Where a command line gets a token for this service. It needs no token, and holds no secret."""
    audience = settings.oidc_audience or ""
    client_id = settings.oidc_cli_client_id or settings.oidc_client_id or audience
    return LoginSettings(
        issuer=settings.oidc_issuer or "", client_id=client_id, audience=audience, scope=settings.oidc_scope
    )
