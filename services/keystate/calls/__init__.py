"""What frameworks and providers say about a tool call or a model call, in the form that events have.

OTLP, transcripts, the SDK and its adapters all read calls here, so the same call gives the same step by any route.
No framework is imported: their objects are recognised by the names of their classes.
"""

from keystate.calls.errors import is_interrupt, is_unknown_tool
from keystate.calls.inputs import read_input
from keystate.calls.results import Result, is_envelope, read_function_response, read_result
from keystate.calls.text import as_text, from_json
from keystate.calls.usage import read_usage

__all__ = [
    "Result",
    "as_text",
    "from_json",
    "is_envelope",
    "is_interrupt",
    "is_unknown_tool",
    "read_function_response",
    "read_input",
    "read_result",
    "read_usage",
]
