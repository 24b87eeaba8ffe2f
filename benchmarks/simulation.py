"""What the simulations share: when they look, and their command line."""

import argparse

SESSIONS_A_DAY = 500


def looks(sessions):
    """After every 20 sessions, and past 1,000 whenever there are 2% more."""
    seen = 0
    while seen < sessions:
        seen = min(seen + max(20, seen // 50), sessions)
        yield seen


def command_line(description, scenarios, runs):
    """The names of the scenarios to run, and how often."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", default=list(scenarios))
    parser.add_argument("--runs", type=int, default=runs)
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(scenarios):
        parser.error(f"no scenario {unknown.pop()}; choose from {', '.join(scenarios)}")
    return options
