"""One colour, marker and line for each method, in every chart of a report."""

from typing import Any

from amodalbench.report.definitions import glossary
from amodalbench.store.overrides import flat
from amodalbench.tables.table import Line, Table

# Most are Okabe and Ito's or Tol's, which colour-blind readers can tell apart.
COLOURS = (
    *("#333333", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#999933", "#d55e00", "#0072b2", "#882255", "#7a5fd0"),
)
MARKERS = "osD^vPX*<>p"  # one more than colours, so that 110 styles differ
DASHES = ("-", "--", ":", "-.")
Style = dict[str, Any]


class Styles:
    """Built-in methods have the same style in every report. Variants and plugins take the next free ones."""

    def __init__(self) -> None:
        self.places = {(method, ""): at for at, method in enumerate(glossary()["methods"])}

    def of(self, method: str, variant: str = "") -> Style:
        at = self.places.setdefault((method, variant), len(self.places))
        return {
            "color": COLOURS[at % len(COLOURS)],
            "marker": MARKERS[at % len(MARKERS)],
            "linestyle": DASHES[at // len(COLOURS) % len(DASHES)],
        }

    def of_rows(self, table: Table) -> dict[str, Style]:
        """By row name. A method's own style goes to the least changed row that is plainly the method."""
        lines, own = table.blocks[0].lines, dict[str | None, Line]()
        for line in sorted(lines, key=lambda it: len(flat(it.row.settings(table.tier)))):
            if not line.row.set or line.first.label.startswith(line.title):
                own.setdefault(line.row.method, line)
        return {
            it.row.name: self.of(it.row.method)
            if it.row.method and own.get(it.row.method) is it
            else self.of(it.row.method or "", it.first.label)
            for it in lines
        }
