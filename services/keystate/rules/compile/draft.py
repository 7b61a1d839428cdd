"""A scope on its way from validated sections to the model."""

from keystate.rules.compile.findings import Findings
from keystate.rules.expressions.names import Vocabulary
from keystate.rules.expressions.translate import compile_expression
from keystate.rules.model import Expression, OldVersion
from keystate.rules.syntax import sections
from keystate.rules.syntax.nodes import Location
from keystate.rules.value_schema import compile_schema


class Draft:
    def __init__(self, file: sections.ScopeFile, findings: Findings) -> None:
        self.file, self.findings = file, findings
        forecasts = {name for name, state in file.states.items() if state.forecast}
        self.vocabulary = Vocabulary(file.states, file.stages, forecasts, file.breakers)
        self.expressions: list[tuple[Location, Expression]] = []
        """All that were compiled, for the warnings."""
        self.placeholders: list[Expression] = []

    def expression(self, location: Location, text: str, parameters: tuple[str, ...] = ()) -> Expression:
        expression = compile_expression(
            text, self.vocabulary, parameters, lambda offset, message: self.findings.error(location, message, offset)
        )
        self.expressions.append((location, expression))
        return expression

    def optional(self, location: Location, text: str | None, parameters: tuple[str, ...] = ()) -> Expression | None:
        return None if text is None else self.expression(location, text, parameters)

    def old_versions(self, location: Location, contract: sections.Contract) -> dict[int, OldVersion]:
        versions = {}
        for version, given in contract.deprecated.items():
            at = (*location, "deprecated", version)
            if version > contract.contract_version:
                self.findings.error_at(
                    self.findings.key(at),
                    f"version {version} is newer than the current one, {contract.contract_version}. "
                    "Raise `contract_version`, or remove this entry",
                )
            elif version == contract.contract_version:
                self.findings.warn_at(
                    self.findings.key(at),
                    f"version {version} is the current one, so this announces that all of it will be removed. "
                    "To bring in a new version instead, raise `contract_version`",
                )
            if isinstance(given, int):
                versions[version] = OldVersion(until=given, schema=None)
            else:
                schema = compile_schema(given.schema_, (*at, "schema"), self.findings)
                versions[version] = OldVersion(until=given.until, schema=schema)
        return versions
