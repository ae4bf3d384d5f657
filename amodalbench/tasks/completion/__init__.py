"""The completion task."""
