import pytest

from keystate.rules.expressions import functions
from tests.support.rules import evaluate, expression, problems, scope

RESULTS = [
    ("value >= 0.7", 0.7, True),
    ("0.7 > value", 0.7, False),
    ("value >= 0.7", "0.9", None),
    ("value >= 0.7", True, None),
    ("value == 1", True, None),
    ("value != 1", "1", None),
    ("value == true", 1, None),
    ("value == 1", 1.0, True),
    ("value != 'prod'", ["prod"], None),
    ("value == null", None, None),
    ("value != null", 1, None),
    ("value < 'b'", "a", True),
    ("value == [1, [true]]", [1, [1]], False),
    ("value.a == value.b", {"a": {"x": None}, "b": {"x": None}}, True),
    ("600 <= value <= 1000", 1001, False),
    ("0 < value.n + 1 < 3", {"n": 1}, True),
    ("confidence < value < 3", 5, False),
    ("confidence < value < 3", 2, None),
    ("true or value", None, True),
    ("value or true", None, True),
    ("value or false", None, None),
    ("false and value", None, False),
    ("value and false", None, False),
    ("value and true", 1, None),
    ("not value", 0, None),
    ("not value", False, True),
    ("1 if value else 2", None, None),
    ("1 if value else 2", "yes", None),
    ("1 if value else 2", False, 2),
    ("value / 2", 1, 0.5),
    ("1 / value", 0, None),
    ("1 % value", 0, None),
    ("-value % 3", 1, 2),
    ("-value", True, None),
    ("value * 10", 1e308, None),
    ("value * value", 2**62, 2.0**124),
    ("value * 3", "a", None),
    ("value * 3", [1], None),
    ("value % 3", "%d", None),
    ("value + 'b'", "a", "ab"),
    ("value + [2]", [1], [1, 2]),
    ("value + 1", "a", None),
    ("value in ('a', 'b')", "b", True),
    ("value in [1, 2]", True, None),
    ("value in [1, false]", True, False),
    ("value not in [5]", "5", None),
    ("value not in []", "5", True),
    ("value in [1]", None, None),
    ("'ell' in value", "hello", True),
    ("'a' in value", {"a": None}, True),
    ("1 in value", "1", None),
    ("value.a.b[-1]", {"a": {"b": [1, 2]}}, 2),
    ("value[2]", [1, 2], None),
    ("value[true]", [1, 2], None),
    ("value[0.5]", [1, 2], None),
    ("value['a b']", {"a b": 1}, 1),
    ("value.from + value.if + value.None", {"from": 1, "if": 2, "None": 4}, 7),
    ("value.ﬁle", {"ﬁle": 1, "file": 2}, 1),
    ("value.गुणवत्ता + value.质量", {"गुणवत्ता": 1, "质量": 2}, 3),
    ("value.__class__", {}, None),
    ("value.items", {}, None),
    ("value.real", 1, None),
    (r"value == 'it\'s\n\u00e9\d'", "it's\né\\d", True),
    ("any(value)", [None, True], True),
    ("any(value)", [None, False], None),
    ("any(value)", [1], None),
    ("all(value)", [None, False], False),
    ("all(value)", [None, True], None),
    ("all(value)", [], True),
    ("all(x for x in value)", None, None),
    ("all(x > 0 for x in value)", "", None),
    ("sum(value)", [], 0),
    ("sum(value)", [1, None], None),
    ("sum(value)", [1, True], None),
    ("sum(x.n for x in value if x.n > 1)", [{"n": 1}, {"n": 2}], 2),
    ("sum(x.n for x in value if x.paid)", [{"n": 1}], None),
    ("[y for x in value for y in x if y > 1 if y < 4]", [[1, 2], [3, 4]], [2, 3]),
    ("[value for value in value]", {"k": 1}, ["k"]),
    ("min(value, 2)", None, 2),
    ("min(value, 2)", True, None),
    ("max(value)", [1, "2"], None),
    ("max(value)", [None], None),
    ("mean(value)", [0.7, 0.7, None, 0.7], 0.7),
    ("product(value, 0.5, 4)", None, 2.0),
    ("weighted(value, 0.5)", 0.5, 0.75),
    ("weighted(value, 0.5)", None, None),
    ("len(value)", 5, None),
    ("abs(value)", -5, 5),
    ("known(value)", False, True),
    ("known(value.a)", {}, False),
    ("coalesce(value, 3)", 0, 0),
    ("coalesce(value, 3)", None, 3),
]


@pytest.mark.parametrize(("text", "value", "expected"), RESULTS)
def test_result(text, value, expected):
    assert repr(evaluate(text, value)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "offset", "words"),
    [
        ("value ** 2", 6, "multiply"),
        ("value = 2", 6, "write =="),
        ("value is None", 6, "known(x)"),
        ("value ≥ 2", 6, "Write >="),
        ("value≥2", 5, "Write >="),
        ("value > 0,7", 9, "0.7"),
        ("value >", 6, "ends after"),
        ("value) + (1", 5, "closes nothing"),
        ("1 if value", 0, "no `else`"),
        ("value[1:]", 6, "not part of the expression language"),
        ("{1: value}", 1, "keys of a map are texts"),
        ("{value}", 0, "not part of the expression language"),
        ("lambda: 1", 6, "cannot be read at"),
        ("(x := 1)", 3, "cannot stand here"),
        ("[*value]", 1, "not part of"),
        ("f'{value}'", 0, "operator is missing"),
        ("value.upper()", 6, "not methods"),
        ("__import__('os')", 0, "no function named"),
        ("len(1, 2)", 0, "len(x)"),
        ("min()", 0, "min(a, b)"),
        ("[1 for a, b in value]", 7, "one plain name"),
        ("[e.nmae for e in run.effects]", 3, "'name'"),
        ("valeu > 1", 0, "Did you mean 'value'?"),
        ("value == done", 9, "put quotes"),
        ("run", 0, "needs a member"),
        ("1e999", 0, "too large"),
        ("", 0, "empty"),
        pytest.param("(" * 100 + "1" + ")" * 100, 64, "nested", id="brackets"),
        pytest.param("-" * 1500 + "1", 0, "nested", id="signs"),
        pytest.param("1" + "+1" * 900, 0, "nested", id="chain"),
        pytest.param("1" + "+1" * 9000, 0, "longer than", id="length"),
    ],
)
def test_fault(text, offset, words):
    [(at, message)] = expression(text)[1]
    assert words in message
    assert at == offset


@pytest.mark.parametrize(
    "wrap", ["-({})", "({}) and true", "0 < 1 < ({})", "[{}]", "min({}, 1)", "[{} for x in [1]]", "1 if ({}) else 2"]
)
def test_every_depth_compiles_or_is_refused(wrap):
    text = "value"
    while not (faults := expression(text)[1]):
        text = wrap.format(text)
    assert "nested" in faults[0][1]


def nest(wrap, times, text="value"):
    for _ in range(times):
        text = wrap.format(text)
    return text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("sum(1 for a in value for b in value for c in value)", list(range(1000))),
        (nest("[x + x for x in {}]", 28), ["ab"]),
        (nest("[[x, x] for x in {}]", 28), [1]),
        ("all(x == x for x in " + nest("[[x, x] for x in {}]", 26) + ")", [1]),
        ("sum(" + nest("[x * x for x in {}]", 26) + ")", [3]),
        ("any(x in value for x in value if x < 0 or x in value)", list(range(50_000))),
    ],
    ids=["loops", "text", "shared lists", "comparing shared lists", "numbers", "searches"],
)
def test_what_costs_too_much_is_null(text, value):
    assert evaluate(text, value) is None


def test_a_full_ledger_is_within_the_cost():
    effects = [{"name": "pay", "intent": {"amount": 1}}] * 1000
    assert evaluate("sum(e.intent.amount for e in value if e.name == 'pay')", effects) == 1000


def test_facts_are_read_and_listed():
    class Facts:
        def state(self, state, member):
            return {("class", "score"): 0.5}[state, member]

        def stage(self, stage, member):
            return {("in", "slack"): 0.25}[stage, member]

        def run(self, member):
            return {"steps": 3}[member]

        def invariants(self):
            return {"cap": 10}

    score = scope("""
        states: {class: {criteria: {healthy: value}}}
        stages: {in: {}}
        score: class.score + in.slack + class['score'] + run.steps + invariants.cap + len(invariants)
    """).score
    assert score.evaluate(Facts()) == 15.25
    assert score.reads == (
        ("class", "score"),
        ("in", "slack"),
        ("run", "steps"),
        ("invariants", "cap"),
        ("invariants", ""),
    )
    assert score.states == ("class",)


def test_a_state_may_be_named_like_a_reading():
    state = scope("states: {confidence: {criteria: {healthy: confidence > 0.5}}}\nscore: confidence.score").states
    assert state["confidence"].healthy.evaluate(None, 0, 0.9) is True


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (tmp_path / "word_rules.py").write_text(
        "def words(text): return len(text.split())\n"
        "def spoil(items): items.clear(); return len(items)\n"
        "def odd(kind): return {'set': {1}, 'nan': float('nan'), 'keys': {1: 2}}[kind]\n"
    )
    (package := tmp_path / "word_rules-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: word_rules\nVersion: 1\n")
    entries = "".join(f"{name} = word_rules:{name}\n" for name in ("words", "spoil", "odd", "gone"))
    (package / "entry_points.txt").write_text(f"[keystate.functions]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    functions.registered.cache_clear()
    yield
    functions.registered.cache_clear()


@pytest.mark.usefixtures("installed")
def test_registered_functions():
    assert evaluate("words(value) >= 2", "two words") is True
    assert evaluate("coalesce(words(value), 0)", 5) == 0
    assert [evaluate("known(odd(value))", kind) for kind in ("set", "nan", "keys")] == [False] * 3
    assert evaluate("spoil(value) + len(value)", [1, 2]) == 2
    assert "Write words(text)" in expression("words(1, 2)")[1][0][1]
    assert "cannot be imported" in expression("gone(1)")[1][0][1]


def test_a_function_that_is_not_installed_is_a_load_error():
    [problem] = problems("score: sentiment(1)")
    assert problem.startswith("1:8: no function named 'sentiment'")
    assert "keystate.functions" in problem
