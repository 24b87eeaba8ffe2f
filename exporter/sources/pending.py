"""Gathers a reading's facts. Tool calls and rules' values are many, so they are added up first."""

from exporter.core.facts import Derived, Fact, ToolsUsed


class PendingFacts:
    def __init__(self) -> None:
        self.tool_calls = 0
        self.derived: dict[str, int] = {}
        self._results: dict[str, int] = {}
        self._errors: dict[str, int] = {}
        self._facts: list[Fact] = []

    def tool_result(self, tool: str, is_error: bool | None) -> None:
        self._results[tool] = self._results.get(tool, 0) + 1
        if is_error:
            self._errors[tool] = self._errors.get(tool, 0) + 1

    def facts(self) -> list[Fact]:
        """All the facts so far, in order. The caller may add to the list."""
        if self.tool_calls or self._results:
            self._facts.append(ToolsUsed(self.tool_calls, self._results, self._errors))
            self.tool_calls, self._results, self._errors = 0, {}, {}
        if self.derived:
            self._facts.append(Derived(self.derived))
            self.derived = {}
        return self._facts
