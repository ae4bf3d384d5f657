"""Runs, records, tables and the regression check."""
