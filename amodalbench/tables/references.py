"""The papers that tables cite."""

import re
from functools import cache

import msgspec

from amodalbench.files import configs_dir, key_of, read_yaml
from amodalbench.settings import Section


class Reference(Section, frozen=True, kw_only=True):
    key: str  # for BibTeX
    title: str  # or a whole citation, as a plugin or a table file words it
    authors: tuple[str, ...] = ()
    conference: str = ""
    found_at: str = ""  # of anything but a conference paper
    year: int | None = None
    methods: tuple[str, ...] = ()

    @property
    def who(self) -> str:
        """Such as "Fan et al."."""
        surnames = [author.split()[-1] for author in self.authors]
        return f"{surnames[0]} et al." if surnames[2:] or "others" in surnames else " and ".join(surnames)

    def __str__(self) -> str:
        where = f"{self.conference} {self.year}" if self.conference else self.found_at
        return ", ".join(filter(None, [self.who or self.title.rstrip("."), where]))


@cache
def references() -> dict[str, Reference]:
    entries = read_yaml(configs_dir() / "references.yaml")
    return {key: msgspec.convert({**fields, "key": key}, Reference) for key, fields in entries.items()}


def reference_for(cite: str | None, method: str | None, citation: str = "") -> Reference | None:
    """`cite` is a row's own choice, a key or plain words; `citation` is what its plugin says."""
    if cite:
        return references().get(cite) or Reference(key=f"cited-{key_of(cite)[:6]}", title=cite)
    known = next((each for each in references().values() if method in each.methods), None)
    # A citation without a year is a placeholder, such as "Unpublished".
    if not known and method and re.search(r"\b(19|20)\d\d\b", citation):
        return Reference(key=re.sub(r"[^A-Za-z0-9]", "-", method), title=citation)
    return known


def source_of(quotes: str) -> tuple[str, Reference]:
    """Where a table of published.csv is printed, in words and to cite."""
    method, _, number = quotes.rpartition("-")
    paper = next(each for each in references().values() if method in each.methods)
    return f"Table {number} of {paper.who}", paper
