"""Turns a parsed expression into a Python function.

Only the forms in `_FORMS` are translated, and no word of the author's reaches the generated code: every constant
and name is handed to it under a name of our own. A field is a lookup, never an attribute.
"""

import ast
from collections.abc import Callable, Mapping
from itertools import count, pairwise
from typing import Any, NamedTuple

from keystate.rules.expressions import functions, operators
from keystate.rules.expressions.names import EFFECT_MEMBERS, MAPS, Vocabulary
from keystate.rules.expressions.syntax import Parsed, Unparsable, one_line, parse, too_deep
from keystate.rules.model import Expression, FunctionHung
from keystate.rules.problems import quoted, suggestion

Report = Callable[[int, str], None]
"""Takes an offset into the expression, and what is wrong there."""


class Inlining(NamedTuple):
    """Lets the engine have its own code in place of each call of `Facts`."""

    subject: str
    """The name of the function's first argument."""
    prelude: str
    source: Callable[[str, str, Callable[[Any], str]], str]
    """Takes a name, its member, and a function that gives the code for a constant."""
    names: Mapping[str, Any]


_ARITHMETIC = {
    ast.Sub: operators.subtract,
    ast.Mult: operators.multiply,
    ast.Div: operators.divide,
    ast.Mod: operators.remainder,
}
_COMPARISONS: dict[type, tuple[str | None, Callable[..., Any]]] = {
    ast.Eq: ("==", operators.equal),
    ast.NotEq: ("!=", operators.unequal),
    ast.Lt: ("<", operators.less),
    ast.LtE: ("<=", operators.at_most),
    ast.Gt: (">", operators.greater),
    ast.GtE: (">=", operators.at_least),
    ast.In: (None, operators.within),
    ast.NotIn: (None, operators.outside),
}
_SUBJECTS = ("run", "step", "model")
_TEMPLATE = """
def evaluate({subject}, {parameters}):
    try:
        {prelude}
        {meter}
        return {body}
    except FunctionHung:
        raise
    except Exception:
        return None
"""


def compile_expression(
    text: str, vocabulary: Vocabulary, parameters: tuple[str, ...], report: Report, inlining: Inlining | None = None
) -> Expression:
    """Reports every fault. What is given back after one serves only to go on checking."""
    try:
        translation = _Translation(parse(text), vocabulary, parameters, report, inlining)
        evaluate = translation.function()
    except Unparsable as error:
        report(error.offset, error.message)
        return Expression(text, lambda *_: None, (), ())
    reads = tuple(translation.reads)
    states = tuple(dict.fromkeys(name for name, _ in reads if name in vocabulary.states))
    return Expression(one_line(text), evaluate, reads, states)


class _Translation:
    def __init__(
        self,
        parsed: Parsed,
        vocabulary: Vocabulary,
        parameters: tuple[str, ...],
        report: Report,
        inlining: Inlining | None,
    ) -> None:
        self._inlining = inlining
        self._parsed, self._vocabulary, self._report = parsed, vocabulary, report
        self._numbers = count()
        self._local = {name: self._variable() for name in parameters}
        self._effects: set[str] = set()
        self._given: dict[str, Any] = {"__builtins__": {}, "Exception": Exception, "type": type}
        self._given["FunctionHung"] = FunctionHung
        self._metered = self._builds = False
        self.reads: dict[tuple[str, str], None] = {}

    def function(self) -> Callable[..., Any]:
        body = self._code(self._parsed.tree)
        if self._builds:
            # A list that holds one value many times is cheap to make, but not for the engine to store.
            body = self._call_metered(operators.copied, body)
        meter = f"meter = {self._give(operators.Meter)}()" if self._metered else ""
        subject, prelude = "facts", ""
        if self._inlining:
            subject, prelude = self._inlining.subject, self._inlining.prelude
            self._given |= self._inlining.names
        parameters = ", ".join(self._local.values())
        source = _TEMPLATE.format(subject=subject, prelude=prelude, parameters=parameters, meter=meter, body=body)
        try:
            code = compile(source, "<expression>", "exec")
        except (SyntaxError, MemoryError, RecursionError):
            # One level of an expression can be four of Python's, which has limits of its own.
            raise too_deep(0) from None
        exec(code, self._given)
        evaluate: Callable[..., Any] = self._given["evaluate"]
        return evaluate

    def _code(self, node: ast.expr) -> str:
        form = _FORMS.get(type(node))
        return form(self, node) if form else self._fault(node, "this is not part of the expression language. Remove it")

    def _fault(self, node: ast.expr, message: str, *, at_end: bool = False) -> str:
        self._report(self._parsed.last_offset(node) if at_end else self._parsed.offset(node), message)
        return self._give(None)

    def _variable(self) -> str:
        return f"v{next(self._numbers)}"

    def _give(self, value: Any) -> str:
        name = f"g{next(self._numbers)}"
        self._given[name] = value
        return name

    def _call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._give(function)}({', '.join(arguments)})"

    def _call_metered(self, function: Callable[..., Any], *arguments: str) -> str:
        self._metered = True
        return self._call(function, "meter", *arguments)

    def _constant(self, node: ast.Constant) -> str:
        return self._give(node.value)

    def _name(self, node: ast.Name) -> str:
        if node.id in self._local:
            return self._local[node.id]
        if node.id in MAPS:
            self.reads[node.id, ""] = None
            return f"{{**{self._read(node.id, '')}}}"
        if members := self._vocabulary.members(node.id):
            example = "healthy" if "healthy" in members else members[0]
            return self._fault(node, f"{quoted(node.id)} needs a member, as in `{node.id}.{example}`")
        return self._fault(node, self._vocabulary.unknown(node.id, self._local, has_member=False))

    def _attribute(self, node: ast.Attribute) -> str:
        return self._member(node, node.attr)

    def _subscript(self, node: ast.Subscript) -> str:
        if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
            return self._member(node, node.slice.value)
        return self._call(operators.index, self._code(node.value), self._code(node.slice))

    def _member(self, node: ast.Attribute | ast.Subscript, member: str) -> str:
        if isinstance(node.value, ast.Name) and node.value.id not in self._local:
            return self._fact(node, node.value.id, member)
        if (breaker := self._breaker_named(node.value)) is not None:
            return self._breaker(node, breaker, member)
        whole = self._code(node.value)
        if whole in self._effects and member not in EFFECT_MEMBERS:
            fix = suggestion(member, EFFECT_MEMBERS)
            return self._fault(node, f"an effect has no member {quoted(member)}. {fix}", at_end=True)
        return self._call(operators.field, whole, self._give(member))

    def _breaker_named(self, node: ast.expr) -> str | None:
        match node:
            case ast.Attribute(ast.Name(root), name) | ast.Subscript(ast.Name(root), ast.Constant(str(name))):
                return name if root not in self._local and self._vocabulary.means_breakers(root) else None
        return None

    def _breaker(self, node: ast.expr, name: str, member: str) -> str:
        if name not in (declared := self._vocabulary.breakers):
            fix = suggestion(name, declared, "Declare it under `breakers`")
            return self._fault(node, f"no breaker named {quoted(name)}. {fix}")
        if member != "open":
            return self._fault(node, f"a breaker has no member {quoted(member)}. Write `open`", at_end=True)
        self.reads["breakers", name] = None
        return self._read("breakers", name) if self._inlining else f"facts.breaker({self._give(name)})"

    def _fact(self, node: ast.expr, name: str, member: str) -> str:
        if name in MAPS:
            self.reads[name, member] = None
            return f"{self._read(name, '')}.get({self._give(member)})"
        members = self._vocabulary.members(name)
        if members is None:
            return self._fault(node, self._vocabulary.unknown(name, self._local, has_member=True))
        if member not in members:
            fix = suggestion(member, members)
            return self._fault(node, f"{quoted(name)} has no member {quoted(member)}. {fix}", at_end=True)
        if member == "forecast" and name not in self._vocabulary.forecasts:
            return self._fault(node, f"{quoted(name)} has no forecast. Give it one, as in `forecast: 5m`", at_end=True)
        self.reads[name, member] = None
        return self._read(name, member)

    def _read(self, name: str, member: str) -> str:
        if self._inlining:
            return self._inlining.source(name, member, self._give)
        if name in MAPS:
            return f"facts.{MAPS[MAPS.index(name)]}()"
        if name not in self._vocabulary.states and name not in self._vocabulary.stages:
            return f"facts.{_SUBJECTS[_SUBJECTS.index(name)]}({self._give(member)})"
        kind = "state" if name in self._vocabulary.states else "stage"
        return f"facts.{kind}({self._give(name)}, {self._give(member)})"

    def _list(self, node: ast.List | ast.Tuple) -> str:
        self._builds |= not all(isinstance(item, ast.Constant) for item in node.elts)
        return f"[{', '.join(map(self._code, node.elts))}]"

    def _object(self, node: ast.Dict) -> str:
        for key in node.keys:
            if isinstance(key, ast.Constant) and not isinstance(key.value, str):
                return self._fault(key, "the keys of a map are texts. Put quotes around this one")
        self._builds |= not all(isinstance(part, ast.Constant) for part in (*node.keys, *node.values))
        entries = zip(node.keys, node.values, strict=True)
        return f"{{{', '.join(f'{self._code(key)}: {self._code(value)}' for key, value in entries if key)}}}"

    def _unary(self, node: ast.UnaryOp) -> str:
        if isinstance(node.op, ast.Not):
            return self._call(operators.negate, self._code(node.operand))
        sign = operators.subtract if isinstance(node.op, ast.USub) else operators.plus
        return self._call(sign, "0", self._code(node.operand))

    def _binary(self, node: ast.BinOp) -> str:
        left, right = self._code(node.left), self._code(node.right)
        if isinstance(node.op, ast.Add):
            return self._call_metered(operators.add, left, right)
        return self._call(_ARITHMETIC[type(node.op)], left, right)

    def _boolean(self, node: ast.BoolOp) -> str:
        return self._joined([self._code(value) for value in node.values], decisive=isinstance(node.op, ast.Or))

    def _joined(self, operands: list[str], *, decisive: bool) -> str:
        """One decisive operand settles it, whatever the others are. Else all must be booleans."""
        named = {self._variable(): operand for operand in operands}
        settled = " or ".join(f"({name} := {operand}) is {decisive}" for name, operand in named.items())
        known = " and ".join(f"{name} is {not decisive}" for name in named)
        return f"({decisive} if {settled} else {not decisive} if {known} else None)"

    def _choice(self, node: ast.IfExp) -> str:
        body, test, other, name = (
            self._code(node.body),
            self._code(node.test),
            self._code(node.orelse),
            self._variable(),
        )
        return f"({body} if ({name} := {test}) is True else {other} if {name} is False else None)"

    def _compare(self, node: ast.Compare) -> str:
        operands = [node.left, *node.comparators]
        codes = [self._code(operand) for operand in operands]
        # An operand between two signs is computed once, and beforehand.
        saved = []
        for at in range(1, len(codes) - 1):
            if not codes[at].isidentifier():
                name = self._variable()
                saved.append(f"{name} := {codes[at]}")
                codes[at] = name
        links = [self._link(sign, *sides) for sign, sides in zip(node.ops, pairwise(codes), strict=True)]
        code = links[0] if len(links) == 1 else self._joined(links, decisive=False)
        return f"({', '.join(saved)}, {code})[-1]" if saved else code

    def _link(self, sign: ast.cmpop, left: str, right: str) -> str:
        symbol, function = _COMPARISONS[type(sign)]
        for constant, other in ((right, left), (left, right)):
            kind = type(self._given.get(constant))
            if symbol and (kind in operators.NUMBERS or (kind in (str, bool) and symbol in ("==", "!="))):
                # The commonest test of all, `value >= 0.7`, needs neither a call nor the meter.
                name = other if other.isidentifier() else self._variable()
                operand = other if name == other else f"{name} := {other}"
                kinds = self._give(operators.NUMBERS if kind in operators.NUMBERS else frozenset([kind]))
                test = f"{name} {symbol} {right}" if other is left else f"{left} {symbol} {name}"
                return f"({test} if type({operand}) in {kinds} else None)"
        return self._call_metered(function, left, right)

    def _comprehension(self, node: ast.GeneratorExp | ast.ListComp) -> str:
        outer, self._builds = self._local, True
        self._local = dict(outer)
        code = self._loops(node.generators, node.elt, steps=sum(isinstance(part, ast.expr) for part in ast.walk(node)))
        self._local = outer
        return code

    def _loops(self, loops: list[ast.comprehension], element: ast.expr, steps: int) -> str:
        if not loops:
            return f"[{self._code(element)}]"
        loop, variable = loops[0], self._variable()
        whole = self._code(loop.iter)
        if not isinstance(loop.target, ast.Name):
            return self._fault(loop.target, "`for` takes one plain name. Write `for item in …`")
        if isinstance(loop.iter, ast.Attribute) and whole.startswith("facts.run(") and loop.iter.attr == "effects":
            self._effects.add(variable)
        self._local[loop.target.id] = variable
        tests = [self._code(test) for test in loop.ifs]
        items = self._loops(loops[1:], element, steps)
        if tests:
            name, test = self._variable(), tests[0] if len(tests) == 1 else self._joined(tests, decisive=False)
            items = f"{items} if ({name} := {test}) is True else [] if {name} is False else None"
        return self._call_metered(operators.each, str(steps), whole, f"lambda {variable}: {items}")

    def _function_call(self, node: ast.Call) -> str:
        arguments = [self._code(argument) for argument in node.args]
        if not isinstance(node.func, ast.Name):
            return self._fault(
                node.func, "only functions can be called, not methods. Write it like len(x)", at_end=True
            )
        try:
            function = functions.find(node.func.id, len(arguments))
        except ValueError as error:
            return self._fault(node, str(error))
        self._builds |= node.func.id not in functions.BUILT_IN
        if function.of_several and len(arguments) > 1:
            return self._call(function.of_several, f"({', '.join(arguments)})")
        return (self._call_metered if function.metered else self._call)(function.call, *arguments)


_FORMS: dict[type, Callable[[_Translation, Any], str]] = {
    ast.Constant: _Translation._constant,
    ast.Name: _Translation._name,
    ast.Attribute: _Translation._attribute,
    ast.Subscript: _Translation._subscript,
    ast.List: _Translation._list,
    ast.Tuple: _Translation._list,
    ast.Dict: _Translation._object,
    ast.UnaryOp: _Translation._unary,
    ast.BinOp: _Translation._binary,
    ast.BoolOp: _Translation._boolean,
    ast.IfExp: _Translation._choice,
    ast.Compare: _Translation._compare,
    ast.GeneratorExp: _Translation._comprehension,
    ast.ListComp: _Translation._comprehension,
    ast.Call: _Translation._function_call,
}
