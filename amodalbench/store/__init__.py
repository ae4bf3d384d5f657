"""The stored results, and finding them. It imports no torch and no plugin."""
