"""A simulated agent, and the experiments that it runs."""

from pathlib import Path

CONFIG = Path(__file__).parent / "config"
