"""One in-memory schema, and a reader per file format."""
