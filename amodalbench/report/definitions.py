"""Define the words that a report's tables use, each with its source."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from amodalbench import scenes
from amodalbench.catalog import Source
from amodalbench.data.cards import cards
from amodalbench.files import key_of, read_yaml
from amodalbench.store.overrides import flat
from amodalbench.tables.published import Reference, references
from amodalbench.tables.spec import Row
from amodalbench.tables.table import Line, Table


class GlossaryEntry(NamedTuple):
    term: str
    text: str
    source: str = ""
    anchor: str = ""  # the id by which the page links to it


@cache
def glossary() -> dict[str, dict[str, Any]]:
    return read_yaml(Path(__file__).with_suffix(".yaml"))


def definitions(tables: Sequence[Table]) -> dict[str, list[GlossaryEntry]]:
    """Return the definitions by heading. Only what the tables use is defined."""
    cells = [cell for table in tables for cell in table.cells]
    protocols = {it for cell in cells for it in (cell.protocol, cell.published_protocol, "standard")}
    lines = [line for table in tables for line in table.lines if line.row.method]
    methods = {anchor_of(line.row): _method(line) for line in sorted(lines, key=_method_order)}
    return {
        "Results": _used("results", glossary()["results"]),
        "Tasks": _used("tasks", {table.spec.task for table in tables}),
        "Tier": _used("tiers", {table.tier for table in tables if table.tier_matters}),
        "Metrics": _used("metrics", {cell.metric for cell in cells}),
        "Protocols": _used("protocols", protocols),
        "Inputs": _used("inputs", glossary()["inputs"]),
        "Sets": list(dict.fromkeys(_sets(tables))),
        "Methods": list(methods.values()),
    }


def anchor_of(row: Row) -> str:
    """Rows that run one method with the same settings share a definition."""
    return f"define-{key_of(row.method, str(sorted(flat(row.set).items())), row.about)}"


def _used(kind: str, terms: Collection[str | None]) -> list[GlossaryEntry]:
    return [_entry(term, entry) for term, entry in glossary()[kind].items() if term in terms]


def _entry(term: str, entry: str | list[str]) -> GlossaryEntry:
    text, source = (entry, "") if isinstance(entry, str) else entry
    source = _in_full(references()[source]) if source in references() else source
    return GlossaryEntry(term, text, source, "define-shipped" if term == "shipped" else "")


def _in_full(reference: Reference) -> str:
    return ", ".join(filter(None, [reference.who, reference.title.rstrip("."), reference.where]))


def _method_order(line: Line) -> tuple[str, bool]:
    """Each method comes before its variants."""
    return (line.title or line.row.name).lower(), bool(line.row.set or line.row.about)


def _method(line: Line) -> GlossaryEntry:
    row, title = line.row, line.title or line.row.name
    method = _entry(title, glossary()["methods"].get(row.method or "", "A plugin."))
    sentences = [method.text]
    if row.set:
        settings = ", ".join(f"{key}={value}" for key, value in flat(row.set).items())
        sentences = [f"{title} with {settings}.", f"{title}: {method.text}"]
    if line.first.reconstruction:
        sentences.append("It was rebuilt without its authors' code.")
    term = line.first.label if row.set or row.about else title
    source = _in_full(line.reference) if line.reference else method.source
    return GlossaryEntry(term, " ".join([row.about, *sentences]).strip(), source, anchor_of(row))


def _sets(tables: Sequence[Table]) -> Iterator[GlossaryEntry]:
    """Yield those that are tested on or trained on, and then those that published values are about."""
    for table in tables:
        yield from (define_set(block.column.dataset(table.tier)) for block in table.blocks)
        trained_on = {line.first.trained_on for line in table.lines}
        yield from (define_set(name) for name in [*scenes.NAMES, *cards()] if name in trained_on)
    for block in (block for table in tables for block in table.blocks):
        if any(cell.published is not None for line in block.lines for cell in line.cells):
            yield define_set(block.column.official)


def define_set(text: str) -> GlossaryEntry:
    name = Source.parse(text).name
    if name in scenes.NAMES:
        return GlossaryEntry(
            name, f"Generated: {scenes.DESCRIPTIONS[name]}.", "amodalbench's scene generator"
        )
    if not (card := cards().get(name)):
        return GlossaryEntry(name, "Own data.")
    sources = [card.labelled_by, *(download.url for download in card.downloads[:1])]
    return GlossaryEntry(card.title, f"The set {name}: {card.description}.", "; ".join(filter(None, sources)))
