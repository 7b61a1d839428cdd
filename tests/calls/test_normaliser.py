import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import HumanMessage, ToolMessage, message_to_dict
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command

from keystate.calls import is_envelope, is_interrupt, read_function_response, read_input, read_result, read_usage


def command(message):
    return Command(update={"messages": [HumanMessage("it's <b>"), ToolMessage("old", tool_call_id="0"), message]})


FORMS = {
    "object": lambda message: message,
    "str": str,
    "repr": repr,
    "list": lambda message: [message],
    "dump": lambda message: message.model_dump(),
    "json": lambda message: message.model_dump_json(),
    "dumpd": dumpd,
    "to_dict": lambda message: json.dumps(message_to_dict(message)),
    "openllmetry": lambda message: json.dumps({"output": dumpd(message), "kwargs": {"color": "green"}}),
    "openllmetry_str": lambda message: json.dumps({"output": str(message), "kwargs": {}}),
    "command": command,
    "command_repr": lambda message: repr(command(message)),
    "command_dumpd": lambda message: dumpd(command(message)),
    "command_json": lambda message: json.dumps({"update": command(message).update, "goto": []}, default=str),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_tool_message_gives_the_same_result_in_every_form(form):
    def read(content, **fields):
        wrapped = form(ToolMessage(content, tool_call_id="c1", name="find", **fields))
        assert is_envelope(wrapped)
        return read_result(wrapped).fields()

    assert read([]) == read("[]") == {"output": []}
    assert read('{"a": "it\'s x=1"}', artifact={"b": -1}) == {"output": {"a": "it's x=1"}}
    assert read([{"type": "text", "text": "a\nb"}]) == {"output": "a\nb"}
    assert read("shut", status="error") == {"error": {"kind": "tool_error", "message": "shut"}}


def text(words):
    return [{"type": "text", "text": words}]


@pytest.mark.parametrize(
    ("result", "output"),
    [
        ({"content": text("[]"), "isError": False}, []),
        ({"content": [], "structuredContent": {"result": []}}, []),
        ({"content": text("2 rows"), "structured_content": {"rows": 2}}, {"rows": 2}),
        ({"jsonrpc": "2.0", "id": 7, "result": {"content": text("hi")}}, "hi"),
        ("meta=None content=[TextContent(type='text', text='hi', annotations=None)] isError=False", "hi"),
        ({"toolUseId": "t", "content": [{"json": {}}], "status": "success"}, {}),
        ({"type": "tool_result", "tool_use_id": "t"}, ""),
        ({"id": "adk-1", "name": "find", "response": {"result": []}}, []),
        ({"blocks": [], "tool_name": "find", "raw_input": {}, "raw_output": [], "is_error": False}, []),
        ([{"type": "text", "content": "[]"}], []),
        ("<returncode>0</returncode>\n<output>\n</output>", ""),
        ('"[]"', []),
        ('"14"', "14"),
        (
            "Chunk ID: 1a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\nError: in a log",
            "Error: in a log",
        ),
        ('{"output": "", "metadata": {"exit_code": 0, "duration_seconds": 0.2}}', ""),
    ],
)
def test_envelopes_are_opened(result, output):
    assert read_result(result).fields() == {"output": output}


@pytest.mark.parametrize(
    "result",
    [
        *("Error rate: 0%", "Errors: 0", "Error: none", "Error handling in Go", "Error-free", "Terror: a novel"),
        *("Error budget left: 40%", "No error occurred", "line 1\nError: line 2", "{'a': 1}", "content='a' b=1"),
        *("[" * 100 + "]" * 100, "{'a': " * 5000, "cut \ud83d", "{'a': '\\d'}", None),
        {"content": "an article", "status": "draft"},
        {"content": [], "page": 3},
        {"content": text("hi"), "author": "Ann"},
        {"output": 3, "input": 2},
        {"result": []},
        {"name": "Ann", "response": {"coming": True}},
        {"mean": 4.1, "error": 0.2},
        {"error": None, "rows": [{"status": "error"}]},
        {"error": {"code": 0, "message": ""}},
        {"job": "nightly", "exit_code": 1},
        {"status": "failed", "job": "nightly"},
        [{"type": "tweet", "text": "hi"}],
        [{"type": "text", "text": "hi", "sender": "Ann"}],
    ],
    ids=lambda result: ascii(result)[:40],
)
def test_a_tools_own_data_is_left_alone(result):
    assert read_result(result).fields() == {"output": result}


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ("Error: no such service", "tool_error"),
        ("Error executing tool pump: jammed", "tool_error"),
        ("Error 404", "tool_error"),
        ("requests.exceptions.HTTPError: 500", "tool_error"),
        ("An error occurred while running the tool. Please try again.", "tool_error"),
        ("serch is not a valid tool, try one of [search].", "tool_error"),
        ("Unknown tool name: 'serch'. Available tools: 'search'", "tool_error"),
        ("Exit code: 2\nWall time: 1 seconds\nOutput:\n", "tool_error"),
        ({"stdout": "", "stderr": "no", "returncode": 1}, "tool_error"),
        ('{"status": "error", "message": "no"}', "tool_error"),
        ('{"status": "error", "score": NaN, "message": "cut \\ud83d"}', "tool_error"),
        ("{'status': 'error', 'message': 'no'}", "tool_error"),
        ({"content": text("no"), "isError": True}, "tool_error"),
        ("Tool 'search' timed out after 5 seconds.", "timeout"),
        ("Tool execution was not approved.", "policy_block"),
    ],
)
def test_errors_are_recognised(result, kind):
    assert read_result(result).error["kind"] == kind


def test_a_long_error_keeps_its_end():
    message = read_result("x" * 9000 + "2 failed", failed=True).error["message"]
    assert (len(message), message[-8:]) == (4096, "2 failed")


def test_an_interrupt_is_no_error():
    assert all(map(is_interrupt, (GraphInterrupt(), ParentCommand(Command()), "langgraph.errors.GraphInterrupt")))
    assert not any(map(is_interrupt, (InterruptedError(), "KeyboardInterrupt", "GraphInterruptFailed", None)))
    assert read_result({"error": "This tool call requires confirmation, please approve or reject."}).interrupted
    paused = read_result("(Interrupt(value='Go ahead?', id='1'),)", failed=True)
    assert (paused.interrupted, paused.fields()) == (True, {})


def test_a_function_response_is_unwrapped():
    assert read_function_response('{"result": []}').output == []
    assert read_function_response({"result": [], "page": 2}).output == {"result": [], "page": 2}
    assert read_function_response({"error": "gone"}).error["message"] == "gone"


@pytest.mark.parametrize(
    "arguments",
    [
        '{ "q" : "a" }',
        "{'q': 'a'}",
        '{"args": [], "kwargs": {"q": "a"}}',
        {"input_str": "x", "inputs": {"q": "a"}, "tags": [], "metadata": {"step": 2}, "kwargs": {}},
        {"input_str": "{'q': 'a'}", "kwargs": {}},
        """{"input_str": "{'q': 'a'}", "tags": ["se""",
        {"kwargs": {"q": "a"}},
        {"tool_name": "find", "arguments": {"q": "a"}},
        {"tool_string": "Thought: 3", "tool": "", "calling": "tool_name='find' arguments={'q': 'a'}"},
        {"type": "tool_call", "name": "find", "args": {"q": "a"}, "id": "c1"},
    ],
)
def test_inputs_are_unwrapped(arguments):
    assert read_input(arguments, "find") == {"q": "a"}


@pytest.mark.parametrize(
    "arguments",
    [{"inputs": [1]}, {"tool_name": "other", "arguments": {}}, {"args": ["-l"], "command": "ls"}, "select 1", '{"q": '],
)
def test_a_tools_own_arguments_are_left_alone(arguments):
    assert read_input(arguments) == arguments


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 60}},
        {"prompt_tokens": 100, "completion_tokens": 9, "cache_read_input_tokens": 60},
        {"input_tokens": 100, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 10, "output_tokens": 9, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
        {"inputTokens": 10, "outputTokens": 9, "cacheReadInputTokens": 60, "cacheWriteInputTokens": 30},
        {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 4, "thoughtsTokenCount": 5},
        {"input_tokens": 100, "output_tokens": 9, "input_token_details": {"cache_read": 60, "cache_creation": 30}},
        {"inputTokens": {"total": 100, "cacheRead": 60}, "outputTokens": {"total": 9}},
    ],
)
def test_the_input_includes_cached_tokens_for_every_provider(usage):
    assert read_usage(usage) == {"input_tokens": 100, "cached_tokens": 60, "output_tokens": 9}


def test_counts_that_are_missing_or_impossible_are_left_out():
    assert read_usage(None) == read_usage({"input_tokens": -1, "output_tokens": float("nan")}) == {}
