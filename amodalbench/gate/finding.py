"""What every check yields."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    outcome: Literal["pass", "FAIL", "not run"]
    subject: str
    detail: str = ""


def verdict(passed: bool, subject: str, detail: str) -> Finding:
    return Finding("pass" if passed else "FAIL", subject, detail)
