"""Reads a request's body, never holding more than the limit, however well it compresses."""

import zlib

from fastapi import Request

from keystate.api.errors import ApiError
from keystate.collector.errors import size
from keystate.messages.encoding import GZIP_MARK
from keystate.messages.secrets import masked

_GZIP = 16 + zlib.MAX_WBITS
_MOST_MEMBERS = 100


async def read_body(request: Request, limit: int) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip", "x-gzip", ""):
        raise ApiError(415, f"the Content-Encoding {encoding[:40]!r} is not supported. Send gzip, or none")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise _too_large(limit)
    chunks, length = [], 0
    async for chunk in request.stream():
        length += len(chunk)
        if length > limit:
            raise _too_large(limit)
        chunks.append(chunk)
    body = b"".join(chunks)
    # No JSON starts with gzip's two bytes, so `curl --data-binary @events.jsonl.gz` needs no header.
    zipped = encoding.endswith("gzip") or body.startswith(GZIP_MARK)
    return masked(_unzipped(body, limit) if zipped else body)


def _unzipped(packed: bytes, limit: int) -> bytes:
    body = b""
    for _ in range(_MOST_MEMBERS):
        member = zlib.decompressobj(_GZIP)
        try:
            body += member.decompress(packed, limit + 1 - len(body))
        except zlib.error:
            raise ApiError(400, "the body is not valid gzip. Compress it, or leave Content-Encoding out") from None
        if len(body) > limit:
            raise _too_large(limit)
        if not member.eof:
            raise ApiError(400, "the gzip body is cut short. Send it again")
        if not (packed := member.unused_data):
            return body
    raise ApiError(400, f"the body joins over {_MOST_MEMBERS} gzip streams. Compress it as one")


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"the body is over the limit of {size(limit)}. Send smaller batches")
