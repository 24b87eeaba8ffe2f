"""A custom rule that is added, edited with and without a change of meaning, and taken away."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.pipeline.model.base import Model
from tests.pipeline.model.turns import ENDS, tokens


class CustomRules(Model):
    """A rule's meaning is its weight. Every other option is an edit of the same Python file."""

    def __init__(self):
        self._weight = None
        self._shown = Counter()  # the last total of each weight and variant
        super().__init__()

    @rule(weight=st.sampled_from([None, 1, 1_000_003]))
    def set_rule(self, weight):
        value = f"lambda event: {weight} * event.data['usage']['inputTokens']"
        self._weight = weight
        self.configure(derive=weight and f"dict(spent=dict(event={list(ENDS)}, value={value}))")

    @rule(alpha=st.sampled_from([None, 0.01, 0.1]))
    def edit_the_file(self, alpha):
        self.configure(alpha=alpha)

    def check_custom_totals(self, scrape):
        """Exact while the logs are intact. A total that was once shown is never lost."""
        if not (weight := self._weight):
            assert scrape("custom_total") is None
            return
        for variant in "ab":
            members, total = self.members(variant), scrape("custom_total", variant=variant)
            least = sum(tokens(session.events(*ENDS)) for session in members if session.is_intact)
            most = sum(tokens(s.events(*ENDS) if s.is_intact else s.written) for s in members)
            assert max(least * weight, self._shown[weight, variant]) <= total <= most * weight
            self._shown[weight, variant] = total
