"""Adapters put each kind of method on each task."""
