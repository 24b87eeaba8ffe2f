"""Users' text, made safe for a terminal."""

from exporter.results.text import printable

__all__ = ["printable"]
