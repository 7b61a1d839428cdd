"""Each format tells the same story: two calls in parallel, of which the first finds nothing and the second fails."""

import json
from contextlib import suppress

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, ToolMessage, messages_to_dict

from keystate.collector.errors import Unreadable
from keystate.collector.transcripts.chat import ChatOptions, chat_events
from keystate.collector.transcripts.files import import_chats

A, B = {"q": "a"}, {"q": "b"}
STEPS = [
    {"name": "find", "input": A, "output": []},
    {"name": "find", "input": B, "error": {"kind": "tool_error", "message": "shut"}},
]
USED = {"input_tokens": 100, "cached_tokens": 60, "output_tokens": 9}
ANTHROPIC_USAGE = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 9}
OPENAI_USAGE = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9}
CODEX_USAGE = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 9}
BOTH = (("1", A), ("2", B))


def said(role, *content, **fields):
    return {"role": role, "content": list(content), **fields}


def claude(kind, uuid, *content, second=0, session="s1", line=None, **message):
    about = {"type": kind, "uuid": uuid, "sessionId": session, "timestamp": f"2026-03-01T10:00:{second:02}Z"}
    return {**about, **(line or {}), "message": said(kind, *content, **message)}


def codex(kind, **payload):
    return {"timestamp": "2026-03-01T10:00:00Z", "type": kind, "payload": payload}


def gemini(call, response):
    return [
        *({"role": "model", "parts": [{call: {"name": "find", "args": args}, "text": None}]} for args in (A, B)),
        {
            "role": "user",
            "parts": [{response: {"name": "find", "response": r}} for r in ({"result": []}, {"error": "shut"})],
        },
    ]


USES = [{"type": "tool_use", "id": key, "name": "find", "input": args} for key, args in BOTH]
RESULTS = [
    {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "[]"}]},
    {"type": "tool_result", "tool_use_id": "2", "content": "shut", "is_error": True},
]
ITEMS = [
    {"type": "function_call", "id": "f", "call_id": "1", "name": "find", "arguments": ""},
    {"type": "function_call", "id": "f", "call_id": "1", "name": "find", "arguments": json.dumps(A)},
    {"type": "function_call_output", "call_id": "1", "output": "[]"},
    {"type": "mcp_approval_request", "id": "r", "name": "find", "arguments": json.dumps(B)},
    {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
    {"type": "mcp_call", "id": "m", "approval_request_id": "r", "name": "find", "error": "shut"},
]
LANGCHAIN = [
    AIMessage(
        USES,
        tool_calls=[{"id": key, "name": "find", "args": args} for key, args in BOTH],
        usage_metadata={
            "input_tokens": 100,
            "output_tokens": 9,
            "total_tokens": 109,
            "input_token_details": {"cache_read": 60},
        },
    ),
    ToolMessage([], tool_call_id="1"),
    ToolMessage("shut", tool_call_id="2", status="error"),
]
AUTOGEN_CALLS = [{"id": "", "name": "find", "arguments": json.dumps(args)} for args in (A, B)]
AUTOGEN_RESULTS = [{"call_id": "", "name": "find", "content": c, "is_error": c == "shut"} for c in ("[]", "shut")]
SUMMARY = {"type": "ToolCallSummaryMessage", "source": "a", "tool_calls": AUTOGEN_CALLS, "results": AUTOGEN_RESULTS}
INVOCATIONS = [
    {"state": "result", "toolName": "find", "args": args, "result": result}
    for args, result in ((A, []), (B, {"error": "shut"}))
]
UI_PARTS = [
    {"type": "tool-find", "state": "output-available", "input": A, "output": []},
    {"type": "dynamic-tool", "toolName": "find", "state": "output-error", "input": B, "errorText": "shut"},
]
TOKEN_COUNT = codex("event_msg", type="token_count", info={"total_token_usage": CODEX_USAGE})


def vercel(argument, first, second):
    calls = [{"type": "tool-call", "toolCallId": key, "toolName": "find", argument: args} for key, args in BOTH]
    results = [{"type": "tool-result", "toolCallId": key, **result} for key, result in (("1", first), ("2", second))]
    return [said("assistant", *calls), said("tool", {"type": "tool-approval-response"}), said("tool", *results)]


def exec_item(key, state, **item):
    return {"type": f"item.{state}", "item": {"id": key, "type": "mcp_tool_call", "tool": "find", **item}}


WITH_USAGE = {
    "anthropic": [said("assistant", *USES, usage=ANTHROPIC_USAGE), said("user", *RESULTS)],
    "claude_code": [
        {"type": "summary", "summary": "A search"},
        claude("assistant", "a", USES[0], id="m", usage={**ANTHROPIC_USAGE, "output_tokens": 1}),
        claude("assistant", "b", *USES, id="m", usage=ANTHROPIC_USAGE),
        claude("user", "c", *RESULTS),
        claude("assistant", "b", *USES, id="m", usage=ANTHROPIC_USAGE),
        claude("assistant", "d", id="n", model="<synthetic>", usage={"input_tokens": 0}),
    ],
    "codex": [
        codex("event_msg", type="token_count", info=None),
        TOKEN_COUNT,
        *(codex("response_item", **item) for item in ITEMS),
        codex("event_msg", type="mcp_tool_call_end", call_id="1"),
        TOKEN_COUNT,
    ],
    "codex_exec": [
        exec_item("1", "started", arguments=A),
        exec_item("1", "completed", arguments=A, result={"content": [], "structured_content": None}),
        exec_item("2", "completed", arguments=B, error="shut", status="failed"),
        {"type": "turn.completed", "usage": CODEX_USAGE},
    ],
    "response": {"object": "response", "output": ITEMS, "usage": OPENAI_USAGE},
    "input_and_output": {"input": ITEMS[:3], "output": ITEMS[3:], "usage": OPENAI_USAGE},
    "completion": [
        {"choices": [{"message": {"role": "assistant", "tool_calls": AUTOGEN_CALLS}}], "usage": OPENAI_USAGE},
        {"role": "tool", "content": "[]"},
        {"role": "tool", "content": '{"error": "shut"}'},
    ],
    "gemini_response": {
        "request": {"contents": gemini("functionCall", "functionResponse")},
        "response": {
            "candidates": [{"content": {"role": "model", "parts": [{"text": "No luck."}]}}],
            "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 9},
        },
    },
    "langchain": messages_to_dict(LANGCHAIN),
    "langchain_dumpd": dumpd(LANGCHAIN),
    "langgraph_state": {"values": {"messages": [message.model_dump() for message in LANGCHAIN]}},
    "vercel_ui": [
        {"id": "m", "role": "assistant", "parts": [{"type": "tool-find", "state": "input-streaming"}]},
        {"id": "m", "role": "assistant", "parts": UI_PARTS, "metadata": {"totalUsage": CODEX_USAGE}},
    ],
}
FORMATS = WITH_USAGE | {
    "responses": {"input": ITEMS},
    "gemini": gemini("functionCall", "functionResponse"),
    "gemini_snake_case": {"history": gemini("function_call", "function_response")},
    "bedrock": [
        said("assistant", *({"toolUse": {"toolUseId": key, "name": "find", "input": args}} for key, args in BOTH)),
        said(
            "user",
            {"toolResult": {"toolUseId": "1", "content": [{"json": []}]}},
            {"toolResult": {"toolUseId": "2", "content": [{"text": "shut"}], "status": "error"}},
        ),
    ],
    "autogen": [
        {"type": "ToolCallRequestEvent", "source": "a", "content": AUTOGEN_CALLS},
        {"type": "ToolCallExecutionEvent", "source": "a", "content": AUTOGEN_RESULTS},
        SUMMARY,
    ],
    "autogen_summary": [SUMMARY],
    "autogen_state": {
        "type": "AssistantAgentState",
        "llm_context": {
            "messages": [
                {"type": "AssistantMessage", "source": "a", "content": AUTOGEN_CALLS},
                {"type": "FunctionExecutionResultMessage", "content": AUTOGEN_RESULTS},
            ]
        },
    },
    "vercel_4_ui": [{"role": "assistant", "content": "", "toolInvocations": INVOCATIONS}],
    "vercel_4_parts": [
        {
            "role": "assistant",
            "toolInvocations": INVOCATIONS,
            "parts": [{"type": "tool-invocation", "toolInvocation": each} for each in INVOCATIONS],
        }
    ],
    "vercel_4_model": vercel("args", {"result": []}, {"result": "shut", "isError": True}),
    "vercel_5_model": vercel(
        "input", {"output": {"type": "json", "value": []}}, {"output": {"type": "error-text", "value": "shut"}}
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "log").write_text("\n".join(map(json.dumps, lines)))
        found = list(import_chats([tmp_path / "log"], ChatOptions("s")))
        assert [(each.problem, each.unread) for each in found if each.problem or each.unread] == []
        return [json.loads(line) for each in found for line in each.lines]

    return read


def of(events, kind, *fields):
    return [{name: event[name] for name in fields if name in event} for event in events if event["type"] == kind]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_calls(read, name):
    events = read(FORMATS[name])
    assert of(events, "step", "name", "input", "output", "error") == STEPS
    assert of(events, "model", *USED) == ([USED] if name in WITH_USAGE else [])
    if isinstance(FORMATS[name], list):
        assert read(*FORMATS[name]) == events


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "response"])
def test_a_file_may_have_a_transcript_on_each_line(read, name):
    events = read(FORMATS[name], FORMATS[name])
    assert len({event["run"] for event in events}) == 2
    assert len(of(events, "step")) == 4


def damaged(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in (None, 7, "x", [[]], {"a": {}}, *damaged(value[key])):
            copy = value.copy()
            copy[key] = part
            yield copy


@pytest.mark.parametrize("name", FORMATS)
def test_a_part_of_the_wrong_type_is_no_crash(name):
    read = 0
    for transcript in damaged(FORMATS[name] if isinstance(FORMATS[name], dict) else {"messages": FORMATS[name]}):
        with suppress(Unreadable):
            read += bool(chat_events(transcript, "r", 0, ChatOptions("s")).events)
    assert read > 10


def test_claude_code_has_times_sub_agents_and_sessions(read):
    side = {"isSidechain": True, "agentId": "explorer"}
    events = read(
        claude("assistant", "a", USES[0], second=1),
        claude("assistant", "b", USES[1], second=2, line=side),
        {"type": "file-history-snapshot"},
        claude("user", "c", RESULTS[1], second=2, line=side),
        claude("user", "d", RESULTS[0], second=9),
        claude(
            "assistant", "e", {"type": "text", "text": "Overloaded"}, session="s2", line={"isApiErrorMessage": True}
        ),
    )
    assert of(events, "step", "run", "agent", "duration", "time") == [
        {"run": "s1", "agent": "explorer", "duration": 0, "time": "2026-03-01T10:00:02.000Z"},
        {"run": "s1", "agent": "assistant", "duration": 8, "time": "2026-03-01T10:00:09.000Z"},
    ]
    assert of(events, "model", "run", "error") == [
        {"run": "s2", "error": {"kind": "tool_error", "message": "Overloaded"}}
    ]


def test_a_codex_command_has_its_exit_code_and_wall_time(read):
    output = "Chunk ID: 1f\nWall time: 0.2500 seconds\nProcess exited with code 2\nOutput:\nno such file\n"
    events = read(
        codex("response_item", type="local_shell_call", call_id="1", action={"command": ["ls"]}),
        codex("response_item", type="function_call_output", call_id="1", output=output),
    )
    error = {"kind": "tool_error", "message": "Exit code 2\nno such file"}
    assert of(events, "step", "name", "error", "duration") == [
        {"name": "local_shell", "error": error, "duration": 0.25}
    ]


@pytest.mark.parametrize(
    "chat",
    [
        [ITEMS[3], {**ITEMS[4], "approve": False}],
        [{"role": "assistant", "parts": [{"type": "tool-find", "state": "output-denied", "input": B}]}],
        [
            said("assistant", USES[1]),
            said("user", {**RESULTS[1], "content": "The user doesn't want to proceed with this tool use."}),
        ],
    ],
)
def test_a_call_that_the_user_denied_is_a_policy_block(read, chat):
    assert [step["error"]["kind"] for step in of(read(chat), "step", "error")] == ["policy_block"]


def test_a_result_that_is_not_shown_is_not_empty(read):
    hosted = {"type": "file_search_call", "id": "1", "queries": ["a"], "results": None, "status": "completed"}
    assert of(read([hosted, ITEMS[1]]), "step", "name", "output") == [{"name": "file_search"}, {"name": "find"}]


def test_swe_agent_has_each_command_once_and_the_totals_of_its_model_calls(read):
    steps = [{"action": action, "observation": "", "execution_time": 0.5} for action in ("ls src", "submit\n")]
    history = [
        {"role": "assistant", "action": "ls src", "tool_calls": [{"function": {"name": "bash", "arguments": "{}"}}]}
    ]
    stats = {"api_calls": 2, "tokens_sent": 101, "tokens_received": 8, "instance_cost": 0.5}
    events = read({"trajectory": steps, "history": history, "info": {"model_stats": stats}})
    assert [event["type"] for event in events] == ["start", "model", "step", "model", "step"]
    assert of(events, "step", "name", "output", "duration") == [
        {"name": name, "output": "", "duration": 0.5} for name in ("bash", "submit")
    ]
    assert of(events, "model", "input_tokens", "cost") == [{"input_tokens": count, "cost": 0.25} for count in (51, 50)]


def test_mini_swe_agent_writes_its_commands_as_text(read):
    messages = [
        {"role": "assistant", "content": "Let me look.\n```bash\nls\n```"},
        {"role": "user", "content": "<returncode>0</returncode>\n<output>\na.py\n</output>"},
    ]
    events = read({"trajectory_format": "mini-swe-agent-1", "messages": messages})
    assert of(events, "step", "input", "output") == [{"input": {"command": "ls"}, "output": "a.py\n"}]
