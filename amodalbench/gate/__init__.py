"""The regression gate checks that committed and published numbers are still true."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """Every check yields these."""

    outcome: Literal["pass", "FAIL", "not run"]
    subject: str
    detail: str = ""


def verdict(passed: bool, subject: str, detail: str) -> Finding:
    return Finding("pass" if passed else "FAIL", subject, detail)
