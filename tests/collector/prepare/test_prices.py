from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from keystate.collector.events.parse import parse_event
from keystate.collector.prepare import prepare
from keystate.messages.times import from_datetime, parse_time
from keystate.rules import RulesError, compile_scope

NOW = datetime(2026, 10, 1, 12, tzinfo=UTC)
USED = {"input_tokens": 1200, "cached_tokens": 1000, "output_tokens": 80}
HEAD = "version: 1\nscope: s\n"
SCOPES = {
    "s": compile_scope(f"""{HEAD}prices:
  acme-*: {{input: 9, output: 9}}
  Acme-Large: {{input: 2, cached: 1, output: 10}}
  ollama/*: {{input: 0, output: 0}}
  gpt-4.1: {{input: 1, output: 1}}
""")
}


def cost(scope="other", **fields):
    event = parse_event({"scope": scope, "run": "r", "type": "model", **fields})
    return prepare(event, b"", SCOPES, from_datetime(NOW))[0].cost


@pytest.mark.parametrize("read", [1200, 300_000])
def test_the_cost_is_the_one_that_the_library_calculates(read):
    usage = Usage(input_tokens=read, cache_read_tokens=1000, output_tokens=80)
    compared = 0
    for provider in (each for each in providers if each.id in ("openai", "anthropic", "google", "perplexity")):
        for model in provider.models:
            ours = cost(model=model.id, provider=provider.id, **USED | {"input_tokens": read})
            if ours is not None and provider.find_model(model.id):
                theirs = calc_price(usage, model.id, provider_id=provider.id, genai_request_timestamp=NOW)
                assert ours == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    ("model", "provider"),
    [("GPT-4o", None), ("openai/gpt-4o", None), ("openai:gpt-4o", "litellm"), ("gpt-4o", "langchain")],
)
def test_a_model_as_frameworks_name_it(model, provider):
    assert cost(model=model, provider=provider, **USED) == 0.00255


def test_the_price_is_that_of_the_time_of_the_call():
    before, after = (cost(model="o3", input_tokens=10**6, time=parse_time(day)) for day in ("2025-05-01", "2025-07-01"))
    assert (before, after) == (10, 2)


@pytest.mark.parametrize(
    "fields",
    [
        USED,
        {"model": "gpt-4o"},
        {"model": "acme-large", **USED},
        {"model": "deepseek-r1", "provider": "ollama", **USED},
    ],
)
def test_what_cannot_be_priced_is_not_taken_for_free(fields):
    assert cost(**fields) is None


def test_a_given_cost_stays_and_the_prices_of_the_scope_come_first():
    assert cost(model="gpt-4o", cost=0, **USED) == 0
    assert cost("s", model="acme-large", **USED) == 0.0022
    assert cost("s", model="acme-small", **USED) == 0.01152
    assert cost("s", model="gpt-4.1", **USED) == 0.00128
    assert cost("s", model="llama3", provider="ollama", **USED) == 0


def test_cached_tokens_that_were_left_out_of_the_input_are_added():
    assert cost(model="gpt-4o", **USED | {"input_tokens": 200}) == cost(model="gpt-4o", **USED)


def test_half_a_price_is_refused():
    with pytest.raises(RulesError, match="'output' is missing"):
        compile_scope(HEAD + "prices: {m: {input: 1}}")
