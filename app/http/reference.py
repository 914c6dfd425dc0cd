"""`/docs`. It shares its origin with the console's session, so it runs no script from anywhere else."""

from importlib.resources import files

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, HTMLResponse

from app.kit.errors import NotFound

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Autonomous Agents API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="reference"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/start.js"></script>
</html>
"""
START = """
const servers = [{ url: new URL(".", location).href.slice(0, -1) }]; // with any prefix that a proxy strips
fetch("openapi.json")
  .then((reply) => reply.json())
  .then((spec) => SwaggerUIBundle({ spec: { ...spec, servers }, dom_id: "#reference", deepLinking: true }));
"""
SWAGGER_UI = ("swagger-ui.css", "swagger-ui-bundle.js")

router = APIRouter(prefix="/docs", include_in_schema=False)


@router.get("")
async def page() -> Response:
    return HTMLResponse(PAGE, headers={"Content-Security-Policy": POLICY})


@router.get("/start.js")
async def start() -> Response:
    return Response(START, media_type="text/javascript")


@router.get("/{name}")
async def asset(name: str) -> Response:
    if name not in SWAGGER_UI:
        raise NotFound("There is no such file.")
    return FileResponse(str(files("fastapi_offline") / "static" / name))
