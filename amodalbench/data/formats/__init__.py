"""This package holds a reader for each annotation format."""
