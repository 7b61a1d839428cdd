# mypy: ignore-errors
import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SendRequest(_message.Message):
    __slots__ = ("events", "wait")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    wait: bool
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., wait: _Optional[bool] = ...) -> None: ...

class SendResponse(_message.Message):
    __slots__ = ("accepted", "rejected", "records")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    rejected: _containers.RepeatedCompositeFieldContainer[Rejected]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    def __init__(self, accepted: _Optional[int] = ..., rejected: _Optional[_Iterable[_Union[Rejected, _Mapping]]] = ..., records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ...) -> None: ...

class Rejected(_message.Message):
    __slots__ = ("index", "reason")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    index: int
    reason: str
    def __init__(self, index: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("kind", "scope", "run", "seq", "event", "allowed", "reasons", "json")
    KIND_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    kind: str
    scope: str
    run: str
    seq: int
    event: str
    allowed: bool
    reasons: _containers.RepeatedScalarFieldContainer[str]
    json: str
    def __init__(self, kind: _Optional[str] = ..., scope: _Optional[str] = ..., run: _Optional[str] = ..., seq: _Optional[int] = ..., event: _Optional[str] = ..., allowed: _Optional[bool] = ..., reasons: _Optional[_Iterable[str]] = ..., json: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("scope", "run", "id", "agent", "time", "state", "start", "end", "stage", "ack", "control", "step", "commitment", "handoff", "effect", "approval", "verdict", "model", "wait", "challenge")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    HANDOFF_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    CHALLENGE_FIELD_NUMBER: _ClassVar[int]
    scope: str
    run: str
    id: str
    agent: str
    time: _timestamp_pb2.Timestamp
    state: State
    start: Start
    end: End
    stage: Stage
    ack: Ack
    control: Control
    step: Step
    commitment: Commitment
    handoff: Handoff
    effect: Effect
    approval: Approval
    verdict: Verdict
    model: Model
    wait: Wait
    challenge: Challenge
    def __init__(self, scope: _Optional[str] = ..., run: _Optional[str] = ..., id: _Optional[str] = ..., agent: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., state: _Optional[_Union[State, _Mapping]] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., end: _Optional[_Union[End, _Mapping]] = ..., stage: _Optional[_Union[Stage, _Mapping]] = ..., ack: _Optional[_Union[Ack, _Mapping]] = ..., control: _Optional[_Union[Control, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ..., commitment: _Optional[_Union[Commitment, _Mapping]] = ..., handoff: _Optional[_Union[Handoff, _Mapping]] = ..., effect: _Optional[_Union[Effect, _Mapping]] = ..., approval: _Optional[_Union[Approval, _Mapping]] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., wait: _Optional[_Union[Wait, _Mapping]] = ..., challenge: _Optional[_Union[Challenge, _Mapping]] = ...) -> None: ...

class State(_message.Message):
    __slots__ = ("state", "value", "confidence")
    STATE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    state: str
    value: Value
    confidence: float
    def __init__(self, state: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., confidence: _Optional[float] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("invariants", "labels", "again", "parent")
    INVARIANTS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    AGAIN_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    invariants: Value
    labels: Value
    again: bool
    parent: RunRef
    def __init__(self, invariants: _Optional[_Union[Value, _Mapping]] = ..., labels: _Optional[_Union[Value, _Mapping]] = ..., again: _Optional[bool] = ..., parent: _Optional[_Union[RunRef, _Mapping]] = ...) -> None: ...

class End(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: str
    def __init__(self, outcome: _Optional[str] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("stage", "status")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    stage: str
    status: str
    def __init__(self, stage: _Optional[str] = ..., status: _Optional[str] = ...) -> None: ...

class Ack(_message.Message):
    __slots__ = ("status", "action", "policy", "note")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    status: str
    action: str
    policy: str
    note: str
    def __init__(self, status: _Optional[str] = ..., action: _Optional[str] = ..., policy: _Optional[str] = ..., note: _Optional[str] = ...) -> None: ...

class Control(_message.Message):
    __slots__ = ("command", "note", "mode", "seq")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    SEQ_FIELD_NUMBER: _ClassVar[int]
    command: str
    note: str
    mode: str
    seq: int
    def __init__(self, command: _Optional[str] = ..., note: _Optional[str] = ..., mode: _Optional[str] = ..., seq: _Optional[int] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("name", "input", "output", "caller", "version", "cost", "error", "duration", "group")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    name: str
    input: Value
    output: Value
    caller: str
    version: str
    cost: float
    error: StepError
    duration: _duration_pb2.Duration
    group: str
    def __init__(self, name: _Optional[str] = ..., input: _Optional[_Union[Value, _Mapping]] = ..., output: _Optional[_Union[Value, _Mapping]] = ..., caller: _Optional[str] = ..., version: _Optional[str] = ..., cost: _Optional[float] = ..., error: _Optional[_Union[StepError, _Mapping]] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., group: _Optional[str] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("model", "provider", "input_tokens", "cached_tokens", "output_tokens", "duration", "finish_reason", "output", "cost", "error")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CACHED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    FINISH_REASON_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    model: str
    provider: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    duration: _duration_pb2.Duration
    finish_reason: str
    output: Value
    cost: float
    error: StepError
    def __init__(self, model: _Optional[str] = ..., provider: _Optional[str] = ..., input_tokens: _Optional[int] = ..., cached_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., finish_reason: _Optional[str] = ..., output: _Optional[_Union[Value, _Mapping]] = ..., cost: _Optional[float] = ..., error: _Optional[_Union[StepError, _Mapping]] = ...) -> None: ...

class StepError(_message.Message):
    __slots__ = ("kind", "message", "retryable", "retry_after")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRYABLE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    kind: str
    message: str
    retryable: bool
    retry_after: _duration_pb2.Duration
    def __init__(self, kind: _Optional[str] = ..., message: _Optional[str] = ..., retryable: _Optional[bool] = ..., retry_after: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Commitment(_message.Message):
    __slots__ = ("commitment", "status", "to", "due", "due_in")
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    DUE_IN_FIELD_NUMBER: _ClassVar[int]
    commitment: str
    status: str
    to: str
    due: _timestamp_pb2.Timestamp
    due_in: _duration_pb2.Duration
    def __init__(self, commitment: _Optional[str] = ..., status: _Optional[str] = ..., to: _Optional[str] = ..., due: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., due_in: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Handoff(_message.Message):
    __slots__ = ("edge", "payload", "context", "invariants", "contract_version", "authority")
    EDGE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    INVARIANTS_FIELD_NUMBER: _ClassVar[int]
    CONTRACT_VERSION_FIELD_NUMBER: _ClassVar[int]
    AUTHORITY_FIELD_NUMBER: _ClassVar[int]
    edge: str
    payload: Value
    context: Value
    invariants: Value
    contract_version: int
    authority: Value
    def __init__(self, edge: _Optional[str] = ..., payload: _Optional[_Union[Value, _Mapping]] = ..., context: _Optional[_Union[Value, _Mapping]] = ..., invariants: _Optional[_Union[Value, _Mapping]] = ..., contract_version: _Optional[int] = ..., authority: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...

class Effect(_message.Message):
    __slots__ = ("effect", "status", "name", "intent", "receipt", "evidence", "recommendation", "note", "send", "notify", "overrule")
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    INTENT_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    RECOMMENDATION_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    SEND_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    OVERRULE_FIELD_NUMBER: _ClassVar[int]
    effect: str
    status: str
    name: str
    intent: Value
    receipt: Value
    evidence: Value
    recommendation: Value
    note: str
    send: int
    notify: bool
    overrule: bool
    def __init__(self, effect: _Optional[str] = ..., status: _Optional[str] = ..., name: _Optional[str] = ..., intent: _Optional[_Union[Value, _Mapping]] = ..., receipt: _Optional[_Union[Value, _Mapping]] = ..., evidence: _Optional[_Union[Value, _Mapping]] = ..., recommendation: _Optional[_Union[Value, _Mapping]] = ..., note: _Optional[str] = ..., send: _Optional[int] = ..., notify: _Optional[bool] = ..., overrule: _Optional[bool] = ...) -> None: ...

class Approval(_message.Message):
    __slots__ = ("effect", "decision", "intent_hash", "evidence_hash", "note")
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    INTENT_HASH_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_HASH_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    effect: str
    decision: str
    intent_hash: str
    evidence_hash: str
    note: str
    def __init__(self, effect: _Optional[str] = ..., decision: _Optional[str] = ..., intent_hash: _Optional[str] = ..., evidence_hash: _Optional[str] = ..., note: _Optional[str] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("judge", "passed", "note")
    JUDGE_FIELD_NUMBER: _ClassVar[int]
    PASSED_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    judge: str
    passed: bool
    note: str
    def __init__(self, judge: _Optional[str] = ..., passed: _Optional[bool] = ..., note: _Optional[str] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("null_value", "bool_value", "int_value", "double_value", "string_value", "list_value", "object_value", "json")
    NULL_VALUE_FIELD_NUMBER: _ClassVar[int]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_VALUE_FIELD_NUMBER: _ClassVar[int]
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    LIST_VALUE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_VALUE_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    null_value: _struct_pb2.NullValue
    bool_value: bool
    int_value: int
    double_value: float
    string_value: str
    list_value: ListValue
    object_value: ObjectValue
    json: str
    def __init__(self, null_value: _Optional[_Union[_struct_pb2.NullValue, str]] = ..., bool_value: _Optional[bool] = ..., int_value: _Optional[int] = ..., double_value: _Optional[float] = ..., string_value: _Optional[str] = ..., list_value: _Optional[_Union[ListValue, _Mapping]] = ..., object_value: _Optional[_Union[ObjectValue, _Mapping]] = ..., json: _Optional[str] = ...) -> None: ...

class ListValue(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Value]
    def __init__(self, values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ...) -> None: ...

class ObjectValue(_message.Message):
    __slots__ = ("fields",)
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.MessageMap[str, Value]
    def __init__(self, fields: _Optional[_Mapping[str, Value]] = ...) -> None: ...

class RunRef(_message.Message):
    __slots__ = ("scope", "run")
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    scope: str
    run: str
    def __init__(self, scope: _Optional[str] = ..., run: _Optional[str] = ...) -> None: ...

class Wait(_message.Message):
    __slots__ = ("status", "reason", "until", "until_in")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    UNTIL_IN_FIELD_NUMBER: _ClassVar[int]
    status: str
    reason: str
    until: _timestamp_pb2.Timestamp
    until_in: _duration_pb2.Duration
    def __init__(self, status: _Optional[str] = ..., reason: _Optional[str] = ..., until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., until_in: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Challenge(_message.Message):
    __slots__ = ("claim", "status", "edge", "counter_evidence", "missing_evidence", "evidence", "note")
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    EDGE_FIELD_NUMBER: _ClassVar[int]
    COUNTER_EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    MISSING_EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    claim: str
    status: str
    edge: str
    counter_evidence: Value
    missing_evidence: Value
    evidence: Value
    note: str
    def __init__(self, claim: _Optional[str] = ..., status: _Optional[str] = ..., edge: _Optional[str] = ..., counter_evidence: _Optional[_Union[Value, _Mapping]] = ..., missing_evidence: _Optional[_Union[Value, _Mapping]] = ..., evidence: _Optional[_Union[Value, _Mapping]] = ..., note: _Optional[str] = ...) -> None: ...
