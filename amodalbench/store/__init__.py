"""Store results and find them. It imports no torch and no plugin."""
