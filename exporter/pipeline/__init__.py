"""Runs logs through the fold: once for a report, or for good into the ledger."""
