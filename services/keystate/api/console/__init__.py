"""Serves the operator's console. Its files hold no data, so they need no token."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Request, Response

from keystate.api.errors import ApiError

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).with_name("static")

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "font-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser itself refuses to turn a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # The browser asks each time, so that after an upgrade it never mixes old modules with new.
    "Cache-Control": "no-cache",
}
# Not `mimetypes`, which asks the system: some call a script plain text, and a browser then refuses to run it.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}


@router.api_route("/", methods=["GET", "HEAD"])
def show_console(request: Request) -> Response:
    return _serve(request, STATIC / "index.html")


@router.get("/console/{name:path}")
def send_console_file(request: Request, name: str) -> Response:
    path = _files().get(name)
    if path is None:
        raise ApiError(404, f"the console has no file {name[:200]!r}. Its first page is /")
    return _serve(request, path)


@cache
def _files() -> dict[str, Path]:
    """A request's path is only ever a key of this, so it cannot lead out of the folder."""
    return {path.relative_to(STATIC).as_posix(): path for path in STATIC.glob("*/**/*") if path.is_file()}


def _serve(request: Request, path: Path) -> Response:
    content = path.read_bytes()
    headers = _HEADERS | {"ETag": f'"{sha256(content).hexdigest()[:32]}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES.get(path.suffix, "text/plain"))
