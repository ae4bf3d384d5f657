"""This package encodes, measures, crops and pastes masks."""
