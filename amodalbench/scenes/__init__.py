"""The scene generator."""
