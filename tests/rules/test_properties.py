"""No expression reaches anything but its data, or runs unbounded; no scope file gives a traceback."""

import copy
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from keystate.rules import check_scope
from keystate.rules.compatibility.contract import diff_scopes
from keystate.rules.expressions.functions import BUILT_IN
from keystate.rules.expressions.operators import MOST_STEPS
from keystate.rules.syntax import sections
from keystate.rules.syntax.fields import Section
from tests.support.rules import expression, scope

quick = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

FIELDS = ["a", "__class__", "__globals__", "gi_frame", "keys", "format", "from"]
values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, -2, 0.5, 1e308, 10**400, "", "a", "%s", "{0.__class__}"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
    max_leaves=6,
)
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "%", "<", ">=", "==", "!=", "in", "not in", "and", "or")),
    *(f"{name}({', '.join(['{}'] * (function.arguments or 1))})" for name, function in BUILT_IN.items()),
    *(f"({{}}).{name}" for name in FIELDS),
    *("(not {})", "(-{})", "({})[{}]", "[{}, {}]", "({} if {} else {})", "({} < {} <= {})"),
    *("({} for value in {})", "[{} for confidence in {} if {}]"),
]
texts = st.recursive(
    st.sampled_from(["value", "confidence", "0", "2", "1e308", "'a'", "'__class__'", "true", "null", "[]"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=20,
)


def names_in(code):
    return set(code.co_names).union(*(names_in(inner) for inner in code.co_consts if hasattr(inner, "co_names")))


@quick
@given(texts, values, values)
def test_an_expression_gives_json_and_leaves_its_data_alone(text, value, confidence):
    compiled, faults = expression(text)
    assert faults == []
    before = copy.deepcopy([value, confidence])
    result = compiled.evaluate(None, value, confidence)
    assert repr([value, confidence]) == repr(before)
    assert repr(json.loads(json.dumps(result, allow_nan=False))) == repr(result)
    assert len(repr(result)) < 8 * MOST_STEPS
    ours = {name for name in names_in(compiled.evaluate.__code__) if name[0] == "g" and name[1:].isdigit()}
    assert names_in(compiled.evaluate.__code__) - ours <= {"type", "Exception", "FunctionHung"}
    assert compiled.evaluate.__globals__["__builtins__"] == {}


numbers = st.recursive(
    st.sampled_from(["value", "1", "3", "0.5"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*/%"), inner),
    max_leaves=5,
)


@quick
@given(numbers, st.sampled_from(["<", "<=", "==", "!=", ">"]), numbers, st.integers(-50, 50))
def test_numbers_behave_as_in_python(left, sign, right, value):
    text = f"{left} {sign} {right}"
    try:
        expected = eval(text, {"value": value})
    except ZeroDivisionError:
        expected = None
    assert expression(text)[0].evaluate(None, value, None) is expected


WORDS = [*"()[].,+-*<'\"\\:{", "value", "run", "if", "else", "for", "in", "not", "or", "1", "min", "lambda", "\n", "é"]


@quick
@given(st.lists(st.sampled_from(WORDS), max_size=10).map(" ".join))
def test_any_text_compiles_or_has_a_fault_inside_it(text):
    compiled, faults = expression(text)
    assert all(0 <= offset <= len(text) for offset, _ in faults)
    json.dumps(compiled.evaluate(None, 1, 1))


KEYS = sorted(
    {
        field.alias or name
        for section in vars(sections).values()
        if isinstance(section, type) and issubclass(section, Section)
        for name, field in section.model_fields.items()
    }
)
junk = st.recursive(
    st.sampled_from(
        [None, True, 0, 1, -1, 0.5, "", "x", "p", "x.failed", "1m", "retry", "consensus", "<one>", "[key]"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*KEYS, "x", "1"]), inner, max_size=2),
    max_leaves=4,
)
SOUND = {
    "version": 1,
    "scope": "s",
    "use": [{"pattern": "consensus", "with": {"voters": ["a", "b"]}}],
    "states": {"x": {"criteria": {"healthy": "value"}, "schema": {"type": "boolean"}, "producer": "a"}},
    "stages": {"s": {"states": ["x"], "budget": "1m"}},
    "policies": [
        {
            "id": "p",
            "when": [{"state_id": "x", "operator": "EQ", "value": False}],
            "action": {"type": "retry"},
            "attempts": [{"command": "A"}],
        }
    ],
    "edges": {"e": {"contract_version": 2, "deprecated": {"1": {"until": "2026-09-01"}}, "checks": ["true"]}},
    "effects": {"f": {"approval": {"when": "true"}, "validators": [{"opa": "a"}]}},
    "slo": {"target": 0.9, "hops": {"a": {"fixed": 0.99}}, "alerts": [{"long": "1h", "burn": 2}]},
}


def slots(holder):
    for key, child in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(child, dict | list):
            yield from slots(child)


@settings(quick, max_examples=80)
@given(st.lists(st.tuples(st.integers(0, 200), junk), min_size=1, max_size=3))
def test_a_damaged_scope_loads_or_is_refused_with_a_place(damage):
    file = copy.deepcopy(SOUND)
    places = list(slots(file))
    for index, value in damage:
        holder, key = places[index % len(places)]
        holder[key] = value
    text = json.dumps(file, indent=1)
    checked = check_scope(text)
    assert (checked.scope is None) == any(not problem.warning for problem in checked.problems)
    assert all(1 <= problem.line <= text.count("\n") + 1 for problem in checked.problems)
    if checked.scope:
        assert diff_scopes(checked.scope, checked.scope) == []
        assert check_scope(json.dumps(file)).scope.revision == checked.scope.revision != scope("").revision
