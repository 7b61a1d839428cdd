"""Shows the description of the API in a browser."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)

# A script on this page can read the console's token, and without tokens approve a payment. So the browser takes only
# these very files from the CDN. Each hash is `openssl dgst -sha384 -binary FILE | base64` of the npm package's file.
_SWAGGER_UI = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
_SCRIPT_HASH = "sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"
_STYLE_HASH = "sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc"
_PAGE = f"""<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>keystate's API</title>
<link rel="icon" href="console/images/logo.svg">
<link rel="stylesheet" href="{_SWAGGER_UI}/swagger-ui.css" integrity="{_STYLE_HASH}" crossorigin="anonymous">
<div id="routes">This page needs the internet. <a href="openapi.json">openapi.json</a> says the same.</div>
<script src="{_SWAGGER_UI}/swagger-ui-bundle.js" integrity="{_SCRIPT_HASH}" crossorigin="anonymous"></script>
<script>window.SwaggerUIBundle?.({{ url: "openapi.json", dom_id: "#routes", deepLinking: true }})</script>
"""
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Referrer-Policy": "no-referrer"}


@router.api_route("/docs", methods=["GET", "HEAD"])
async def show_reference() -> Response:
    return HTMLResponse(_PAGE, headers=_HEADERS)
