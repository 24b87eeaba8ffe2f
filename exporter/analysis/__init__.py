"""Compares arms, in a way that stays valid however often one looks. No I/O, no clock."""
