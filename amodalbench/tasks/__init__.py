"""The adapters that put each kind of method on each task."""
