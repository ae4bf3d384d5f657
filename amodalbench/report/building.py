"""Gather a report's tables, charts, pictures and curves. Nothing is trained."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from amodalbench import catalog
from amodalbench.engine.curve import read_curve
from amodalbench.errors import BadInput
from amodalbench.files import work_dir, write_atomic
from amodalbench.report import figures, leaders
from amodalbench.report.charts import charts
from amodalbench.report.gallery import Gallery, Panel
from amodalbench.report.html import CurveFigure, Figures, Section, report_page
from amodalbench.report.outputs import Outputs, Weights, find_outputs, latest_weights
from amodalbench.report.styles import Styles
from amodalbench.store.overrides import flat
from amodalbench.store.record import file_name
from amodalbench.tables.cells import score_files_and_fill
from amodalbench.tables.selection import Selection, select
from amodalbench.tables.spec import table_names
from amodalbench.tables.table import Table

FIGURE_OBJECTS = 3
OTHER_CURVES = 12  # of trainings that no table of the report names


class Report:
    def __init__(self, names: Sequence[str], chosen: Selection) -> None:
        """With no `names`: every table that has a record or a curve, and the latest other trainings."""
        self.chosen, self.everything, self.styles = chosen, not names, Styles()
        specs, store = select(names or table_names(), chosen), chosen.store()
        self.tables = {name: score_files_and_fill(spec, chosen.tier, store) for name, spec in specs.items()}
        # By table and dataset, the rows that have something to show.
        self.outputs = {
            name: [
                [it for it in find_outputs(table, block, store) if it.line.records or it.weights]
                for block in table.blocks
            ]
            for name, table in self.tables.items()
        }
        if self.everything:
            ordered = sorted(self.tables.items(), key=lambda item: _prominence(item[1]))
            self.tables = {name: table for name, table in ordered if any(self.outputs[name])}
            if not self.tables and not any(latest_weights()):
                command = f"amodalbench reproduce demo --tier {chosen.tier}"
                raise BadInput(f"no table has a record at this tier; try `{command}`")

    def page(self) -> str:
        store, sections = self.chosen.store(), []
        for name, table in self.tables.items():
            shown = [
                self._figures(name, _measured(rows))._replace(standing=leaders.standing(table, block, store))
                for block, rows in zip(table.blocks, self.outputs[name], strict=True)
            ]
            sections.append(Section(table, shown))
        opening = leaders.opening(it.standing for each in sections for it in each.figures if it.standing)
        title = f"amodalbench report, tier {self.chosen.tier}"
        return report_page(sections, title, opening, list(self._curves()))

    def save_comparison(self, path: Path) -> None:
        name, rows = self._only_block()
        if lacking := [each for each in rows if not each.predictions]:
            raise BadInput(f"{_absent(lacking)} {self._command(name, lacking)}")
        panel = _gallery(rows).typical(FIGURE_OBJECTS)
        write_atomic(path, figures.comparison(panel, _title(rows), path.suffix[1:].lower()))

    def save_charts(self, path: Path) -> None:
        name, rows = self._only_block()
        write_atomic(path, self._charts(name, rows, path.suffix[1:].lower()))

    def _charts(self, name: str, rows: Sequence[Outputs], format_: str, narrow: bool = False) -> bytes:
        lines, styles = [each.line for each in rows], self.styles.of_rows(self.tables[name])
        return charts(lines, [styles[line.row.name] for line in lines], _title(rows), format_, narrow)

    def _only_block(self) -> tuple[str, list[Outputs]]:
        blocks = [(name, _measured(rows)) for name in self.tables for rows in self.outputs[name]]
        if len(blocks := [block for block in blocks if block[1]]) != 1:
            advice = "name one TABLE and one --dataset" if blocks else "`amodalbench reproduce` makes records"
            raise BadInput(
                f"a figure shows one table on one dataset, and {len(blocks)} have records; {advice}"
            )
        return blocks[0]

    def _figures(self, name: str, rows: Sequence[Outputs]) -> Figures:
        if not rows:
            return Figures()
        lacking = [each for each in rows if not each.predictions]
        absent, command = (_absent(lacking), self._command(name, lacking)) if lacking else ("", "")
        panels: list[Panel] = []
        if len(lacking) < len(rows):
            try:
                panels = _gallery(rows).panels()
            except BadInput as error:  # such as annotations without their images; the scores still stand
                absent, command = f"No gallery: {error}", ""
        drawn = self._charts(name, rows, "svg"), self._charts(name, rows, "svg", narrow=True)
        return Figures(drawn, panels, absent, command)

    def _curves(self) -> Iterator[CurveFigure]:
        """A training that several rows share is drawn once."""
        drawn: set[Path] = set()

        def draw(group: str, trainings: Iterable[Weights]) -> Iterator[CurveFigure]:
            for weights in trainings:
                if weights.path not in drawn:
                    drawn.add(weights.path)
                    yield _curve(group, weights, self.styles.of(weights.method)["color"])

        for name, table in self.tables.items():
            trainings = (each for rows in self.outputs[name] for row in rows for each in row.weights)
            yield from draw(table.spec.title, trainings)
        if self.everything:
            yield from islice(draw("The latest other trainings", latest_weights()), OTHER_CURVES)

    def _command(self, name: str, lacking: Sequence[Outputs]) -> str:
        """It makes the predictions. A record spares its run, so one of this work folder has to go first."""
        chosen, records = self.chosen, [each.line.records[0] for each in lacking]
        words = ["amodalbench", "reproduce", name, "--tier", chosen.tier, "--remeasure"]
        words += ["--dataset", records[0].request.test, *(["--train", chosen.train] if chosen.train else [])]
        for method, settings in chosen.methods:
            words += ["--add", method, *_options("--add-set", settings.items())]
        words += [word for row in chosen.rows for word in ("--row", row)]
        words += _options("--set", flat(chosen.set).items())
        own = (work_dir() / "records" / file_name(it.request, it.keys.score) for it in records)
        names = [f"{work_dir().name}/records/{path.name}" for path in own if path.exists()]
        return shlex.join(words) + (f"  # after deleting {', '.join(names)}" if names else "")


def _prominence(table: Table) -> tuple[bool, bool]:
    """Tables with results on real scenes come first, and then those of every method."""
    return all(line.first.generated for line in table.lines if line.records), not table.spec.every_method


def _options(option: str, settings: Iterable[tuple[str, object]]) -> list[str]:
    return [word for key, value in settings for word in (option, f"{key}={json.dumps(value, default=str)}")]


def _measured(rows: Sequence[Outputs]) -> list[Outputs]:
    return [each for each in rows if each.line.records]


def _gallery(rows: Sequence[Outputs]) -> Gallery:
    files = [(each.line.first.label, each.predictions) for each in rows if each.predictions]
    truth = next(each.truth for each in rows if each.truth)
    return Gallery(catalog.load(truth), rows[0].line.records[0].scores.task, files)


def _curve(group: str, weights: Weights, colour: str) -> CurveFigure:
    title = weights.title + " (unfinished)" * (not weights.path.exists())
    try:
        curve = read_curve(weights.path)
    except BadInput as error:
        return CurveFigure(group, title, problem=str(error))
    if not curve or not curve.rate:
        return CurveFigure(group, title, problem="It has logged no step yet.")
    drawn = figures.curves(curve, colour), figures.curves(curve, colour, narrow=True)
    return CurveFigure(group, title, drawn)


def _title(rows: Sequence[Outputs]) -> str:
    cell = rows[0].line.first
    generated, smoke = " (generated)" * cell.generated, " (not a result)" * (cell.tier == "smoke")
    return f"{cell.measured_on}{generated}, tier {cell.tier}{smoke}"


def _absent(lacking: Sequence[Outputs]) -> str:
    labels = ", ".join(each.line.first.label for each in lacking)
    return f"Pictures need predictions, and the work folder has none for {labels}. To make them:"
