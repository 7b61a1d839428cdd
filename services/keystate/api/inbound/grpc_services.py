"""The gRPC services: keystate's own for events, and OTLP's for traces and logs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from keystate.api.access.callers import Permission
from keystate.api.access.guard import Access
from keystate.api.errors import ApiError
from keystate.api.inbound.otlp import SIGNALS, export
from keystate.api.inbound.statuses import TURNED_AWAY, turned_away
from keystate.api.inbound.translated import take_translated, translated
from keystate.api.ports import Backend
from keystate.collector.events.translation import Translation, cut
from keystate.collector.protobuf import keystate_pb2 as pb
from keystate.collector.protobuf.events import translate_events
from keystate.collector.protobuf.parse import parse_message
from keystate.messages.records import GateRecord, Record, encode_record

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[bytes, bytes]
Method = Callable[[Access, bytes, Mapping[str, str]], Awaitable[Message]]

_CODES = {code.value[0]: code for code in grpc.StatusCode}
# A status travels in the trailers, percent-encoded and again in base64, and clients refuse trailers over 8 KiB.
_LONGEST_MESSAGE = 400


def handlers(backend: Backend, patience: float) -> list[grpc.GenericRpcHandler]:
    """`patience` is the seconds that a request may take to arrive."""
    methods: dict[tuple[str, str], Method] = {
        ("keystate.v1.Events", "Send"): _send,
        ("opentelemetry.proto.collector.trace.v1.TraceService", "Export"): partial(_export, "traces"),
        ("opentelemetry.proto.collector.logs.v1.LogsService", "Export"): partial(_export, "logs"),
    }
    # On the wire a unary call is a stream of one. Taken as a stream, it is unpacked only once its caller is let in.
    return [
        grpc.method_handlers_generic_handler(
            service, {name: grpc.stream_unary_rpc_method_handler(partial(_serve, backend, patience, method))}
        )
        for (service, name), method in methods.items()
    ]


async def _serve(backend: Backend, patience: float, method: Method, _requests: Any, context: Context) -> bytes:
    metadata = {key: value for key, value in context.invocation_metadata() or () if isinstance(value, str)}
    try:
        access = _let_in(backend, metadata.get("authorization"), context.peer())
        return (await method(access, await _request(context, patience), metadata)).SerializeToString()
    except TURNED_AWAY as error:
        status = turned_away(error).status
    except Exception:
        log.exception("a gRPC call failed")
        status = Status(code=grpc.StatusCode.INTERNAL.value[0], message="keystate has a bug. Its log has the details")
    status.message = cut(status.message, _LONGEST_MESSAGE)
    context.set_code(_CODES[status.code])
    context.set_details(status.message)
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    return b""


async def _request(context: Context, patience: float) -> bytes:
    try:
        body = await asyncio.wait_for(context.read(), patience)
    except TimeoutError:
        raise ApiError(504, "the request did not arrive within --request-timeout. Send it again") from None
    if not isinstance(body, bytes):
        raise ApiError(413, "the call has no request, or one that is over the limit. Send smaller batches")
    return body


def _let_in(backend: Backend, authorization: str | None, peer: str) -> Access:
    """`peer` is like ipv4:10.0.0.1:5000, or ipv6:%5B::1%5D:5000."""
    address = unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
    caller = backend.authenticate(authorization, address)
    if reason := caller.why_not(Permission.SEND):
        raise ApiError(403, reason)
    backend.sign_in.confirm(caller, events=0)
    return Access(backend, caller)


async def _export(signal: str, access: Access, body: bytes, metadata: Mapping[str, str]) -> Message:
    # Metadata is ASCII, and a scope's name need not be.
    scope = unquote(metadata.get("scope", ""))
    return await export(access, SIGNALS[signal], f"gRPC, OTLP {signal}", body, scope, protobuf=True)


async def _send(access: Access, body: bytes, _metadata: Mapping[str, str]) -> Message:
    limits, wait = access.backend.limits, False

    def translate(body: bytes) -> list[Translation]:
        nonlocal wait
        request = parse_message(pb.SendRequest, body, limits)
        wait = request.wait
        return translate_events(request.events, limits)

    events = await translated(access, "gRPC Events.Send", body, translate)
    receipt = await take_translated(access, events, wait=wait)
    if not receipt.accepted:
        raise ApiError(400, f"no event could be taken: {receipt.rejected[0].reason}")
    return pb.SendResponse(
        accepted=receipt.accepted,
        rejected=[pb.Rejected(index=each.index, reason=each.reason) for each in receipt.rejected],
        records=map(_record, receipt.records or ()),
    )


def _record(record: Record) -> pb.Record:
    told = pb.Record(
        kind=str(record.__struct_config__.tag),
        scope=record.scope,
        run=record.run,
        seq=record.seq,
        event=record.event,
        json=encode_record(record).decode(),
    )
    if isinstance(record, GateRecord):
        told.allowed = record.allowed
        told.reasons.extend(record.reasons)
    return told
