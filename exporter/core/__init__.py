"""From facts to per-arm totals. Nothing here does I/O or reads a clock."""
