"""Nothing ships on a fleet's figures unless they are whole and current."""

from exporter.report.document import ExperimentResult


def withhold_shipping(result: ExperimentResult, flaw: str) -> None:
    """Turns each `ship` into `blocked`. A `stop` stands. `flaw` follows "These figures"."""
    analysis = result.analysis
    names = result.names
    headlines = {headline.variant: headline for headline in analysis.headlines}
    for decision in (decision for decision in analysis.decisions if decision.status == "ship"):
        text = (
            f"No decision on {names[decision.variant]}. These figures would let it ship, but they "
            f"{flaw}. Check that Prometheus answers, and scrapes every replica."
        )
        analysis.conclusion = analysis.conclusion.replace(decision.text, text, 1)
        decision.status, decision.text, decision.action = "blocked", text, None
        headline = headlines[decision.variant]
        headline.tone, headline.text = decision.headline
