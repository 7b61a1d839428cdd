"""Two Pydantic AI agents with scripted models. They know nothing of keystate: OTEL_* variables say where spans go.

Prints each agent's trace id.
"""

from itertools import count

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

progress = count(10, 10)


def search_orders(customer: str) -> list[str]:
    return []


def export_status(job: str) -> dict[str, int]:
    return {"percent": next(progress)}


def calling(tool, arguments, times, tokens):
    turns = count()

    def answer(messages, info):
        part = ToolCallPart(tool.__name__, arguments) if next(turns) < times else TextPart("Done.")
        return ModelResponse(parts=[part], usage=RequestUsage(input_tokens=tokens, output_tokens=100))

    return FunctionModel(answer, model_name="gpt-4o")


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()
for name, tool, arguments, tokens in (
    ("exporter", export_status, {"job": "j-4"}, 1_000),
    ("order_finder", search_orders, {"customer": "C-17"}, 30_000),
):
    with trace.get_tracer("shop").start_as_current_span("ticket") as ticket:
        Agent(calling(tool, arguments, 10, tokens), name=name, tools=[tool]).run_sync("Help the customer.")
    print(f"{ticket.get_span_context().trace_id:032x}")
provider.shutdown()
