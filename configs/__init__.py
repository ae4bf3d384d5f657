"""Tiers, dataset cards and tables."""
