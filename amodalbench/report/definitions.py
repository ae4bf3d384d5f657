"""The words that a report's tables use, each with its meaning and source."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from amodalbench import scenes
from amodalbench.catalog import Source
from amodalbench.data.cards import cards
from amodalbench.files import read_yaml
from amodalbench.report.grid import DATA
from amodalbench.tables.references import Reference, references
from amodalbench.tables.table import Cell, Line, Table


class Definition(NamedTuple):
    term: str
    text: str
    source: str = ""


@cache
def glossary() -> dict[str, dict[str, Any]]:
    return read_yaml(Path(__file__).with_suffix(".yaml"))


def definitions(tables: Sequence[Table]) -> dict[str, list[Definition]]:
    """By heading. Only what the tables use is defined."""
    cells = [cell for table in tables for cell in table.cells]
    protocols = {it for cell in cells for it in (cell.protocol, cell.published_protocol, "standard")}
    inputs = " ".join({cell.inputs for cell in cells})
    lines = {line.row.method: line for table in tables for line in table.lines if line.row.method}
    return {
        "Tasks": _used("tasks", {table.spec.task for table in tables}),
        "Tier": _used("tiers", {table.tier for table in tables}),
        "Metrics": _used("metrics", {cell.metric for cell in cells}),
        "Protocols": _used("protocols", protocols),
        "Inputs": _used(
            "inputs", [it for it in glossary()["inputs"] if any(w in inputs for w in it.split(", "))]
        ),
        "Sets": list(dict.fromkeys(_sets(tables))),
        "Methods": sorted((_method(*each) for each in lines.items()), key=lambda it: it.term.lower()),
    }


def describe_set(cell: Cell) -> str:
    name = Source.parse(cell.measured_on).name
    text = cards()[name].description if name in cards() else scenes.DESCRIPTIONS.get(name)
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _used(kind: str, terms: Iterable[str | None]) -> list[Definition]:
    return [_entry(term, entry) for term, entry in glossary()[kind].items() if term in terms]


def _entry(term: str, entry: str | list[str]) -> Definition:
    text, source = (entry, "") if isinstance(entry, str) else entry
    return Definition(term, text, _in_full(references()[source]) if source in references() else source)


def _in_full(reference: Reference) -> str:
    where = f"{reference.conference} {reference.year}" if reference.conference else reference.found_at
    return ", ".join(filter(None, [reference.who, reference.title.rstrip("."), where]))


def _method(name: str, line: Line) -> Definition:
    known = _entry(line.title or name, glossary()["methods"].get(name, "A plugin."))
    text = known.text + " Rebuilt without its authors' code." * line.first.reconstruction
    return Definition(known.term, text, _in_full(line.reference) if line.reference else known.source)


def _sets(tables: Sequence[Table]) -> Iterator[Definition]:
    """Those that are tested on or trained on, and then those that published values are about."""
    for table in tables:
        yield from (_set(block.column.dataset(table.tier)) for block in table.blocks)
        trained_on = {line.first.trained_on for line in table.lines}
        yield from (_set(name) for name in [*scenes.NAMES, *cards()] if name in trained_on)
    for block in (block for table in tables for block in table.blocks):
        if any(cell.published is not None for line in block.lines for cell in line.cells):
            yield _set(block.column.official)


def _set(text: str) -> Definition:
    name = Source.parse(text).name
    if name in scenes.NAMES:
        return Definition(name, f"Generated: {scenes.DESCRIPTIONS[name]}.", "amodalbench's scene generator")
    if not (card := cards().get(name)):
        return Definition(name, "Own data.")
    sources = [card.labelled_by, *(download.url for download in card.downloads[:1])]
    text = f"{DATA[card.nature].capitalize()}: {card.description}."
    return Definition(name, text, "; ".join(filter(None, sources)))
