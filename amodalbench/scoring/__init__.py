"""Protocols, intervals and breakdowns."""
