"""The regression gate checks that committed and published numbers are still true."""
