"""This package holds one in-memory schema for datasets, and all that reads files into it."""
