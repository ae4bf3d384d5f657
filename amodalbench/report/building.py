"""Gather a report's tables, charts, pictures and training curves. Nothing is trained."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from amodalbench import catalog
from amodalbench.catalog import Source
from amodalbench.engine import curve
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir, write_atomic
from amodalbench.report import figures, leaders
from amodalbench.report.charts import Styles, charts
from amodalbench.report.gallery import Gallery
from amodalbench.report.html import BlockFigures, CurveFigure, report_page
from amodalbench.store.overrides import flat
from amodalbench.store.record import Store, file_name
from amodalbench.tables.lookup import plan_anywhere
from amodalbench.tables.selection import Selection, score_files_and_fill, select
from amodalbench.tables.table import Block, Line, Table

FIGURE_OBJECTS = 3
OTHER_CURVES = 12  # the most that are drawn of trainings that no table of the report names


class _Training(NamedTuple):
    """A training that has logged a curve."""

    weights: Path  # absent until it ends
    method: str
    title: str


class _Outputs(NamedTuple):
    """What the work folder holds for the first seed of one row on one dataset."""

    line: Line
    truth: Source | None = None
    predictions: Path | None = None  # only the very file that was scored
    trainings: Sequence[_Training] = ()


class _Part(NamedTuple):
    """One table on one dataset."""

    name: str  # the table as the user named it
    table: Table
    block: Block
    outputs: list[_Outputs]

    @property
    def measured(self) -> list[_Outputs]:
        return [each for each in self.outputs if each.line.records]

    @property
    def files(self) -> set[Path]:
        return {each.predictions for each in self.outputs if each.predictions}

    @property
    def title(self) -> str:
        title = f"{self.block.title} (generated)" if self.block.first.generated else self.block.title
        if not self.table.tier_matters:
            return title
        return (
            f"{title}, tier smoke (not a result)"
            if self.table.tier == "smoke"
            else f"{title}, tier {self.table.tier}"
        )

    def gallery(self) -> Gallery:
        files = [(each.line.first.label, each.predictions) for each in self.outputs if each.predictions]
        truth = next(each.truth for each in self.outputs if each.truth)
        return Gallery(catalog.load(truth), self.table.spec.task, files)


class Report:
    def __init__(self, names: Sequence[str], chosen: Selection) -> None:
        """With no `names`, it has every table with a record or a curve, and the latest other trainings."""
        self.chosen, self.everything, self.styles = chosen, not names, Styles()
        self.tables: list[Table] = []
        self.parts: list[_Part] = []
        specs = select(names or ["all"], chosen)
        tables = {name: score_files_and_fill(spec, chosen) for name, spec in specs.items()}
        for name in sorted(tables, key=lambda it: _prominence(tables[it])) if self.everything else tables:
            table = tables[name]
            parts = [
                _Part(name, table, block, [_outputs(table, block, it, chosen.store()) for it in block.lines])
                for block in table.blocks
            ]
            if names or any(each.line.records or each.trainings for part in parts for each in part.outputs):
                self.tables.append(table)
                self.parts += parts
        if not self.tables and not any(_latest_trainings()):
            command = f"amodalbench reproduce demo --tier {chosen.tier}"
            raise BadInput(f"no table has a record at this tier; try `{command}`")

    def page(self) -> str:
        sections = [
            (table, [self._figures(part) for part in self.parts if part.table is table and part.measured])
            for table in self.tables
        ]
        answers = leaders.answers(it.standing for _, its in sections for it in its if it.standing)
        title = "amodalbench report"
        if any(table.tier_matters for table in self.tables):
            title += f", tier {self.chosen.tier}"
        return report_page(sections, title, answers, list(self._curves()))

    def save_comparison(self, path: Path) -> None:
        part = self._only_part()
        if lacking := [each for each in part.measured if not each.predictions]:
            raise BadInput(f"{_absent(lacking)} {self._command(part, lacking)}")
        panel = part.gallery().typical(FIGURE_OBJECTS)
        write_atomic(path, figures.comparison(panel, part.title, path.suffix[1:].lower()))

    def save_charts(self, path: Path) -> None:
        write_atomic(path, self._charts(self._only_part(), path.suffix[1:].lower()))

    def _charts(self, part: _Part, format_: str, narrow: bool = False) -> bytes:
        lines, styles = [each.line for each in part.measured], self.styles.of_rows(part.table)
        return charts(lines, [styles[line.row.name] for line in lines], part.title, format_, narrow)

    def _only_part(self) -> _Part:
        parts = [part for part in self.parts if part.measured]
        if len(parts) != 1:
            advice = "name one TABLE and one --dataset" if parts else "`amodalbench reproduce` makes records"
            raise BadInput(
                f"a figure shows one table on one dataset, and {len(parts)} have records; {advice}"
            )
        return parts[0]

    def _figures(self, part: _Part) -> BlockFigures:
        shown = BlockFigures(part.block, leaders.standing(part.table, part.block))
        if not part.table.spec.scores_masks:
            return shown
        shown = shown._replace(charts=(self._charts(part, "svg"), self._charts(part, "svg", narrow=True)))
        lacking = [each for each in part.measured if not each.predictions]
        if lacking:
            shown = shown._replace(absent=_absent(lacking), command=self._command(part, lacking))
        # An incomplete gallery adds nothing where a fuller one has all its masks.
        if not part.files or (lacking and any(part.files < other.files for other in self.parts)):
            return shown
        pictured = [each.line.first.label for each in part.outputs if each.predictions]
        try:
            return shown._replace(panels=part.gallery().panels(), pictured=pictured)
        except BadInput as error:  # such as annotations without their images; the scores still stand
            return shown._replace(absent=f"No gallery: {error}", command="")

    def _curves(self) -> Iterator[CurveFigure]:
        """A training that several rows share is drawn once."""
        named: dict[Path, tuple[str, _Training]] = {}
        for part in self.parts:
            for training in (training for each in part.outputs for training in each.trainings):
                named.setdefault(training.weights, (part.table.heading, training))
        trainings = list(named.values())
        if self.everything:
            others = [each for each in _latest_trainings() if each.weights not in named]
            trainings += [("The latest other trainings", each) for each in others[:OTHER_CURVES]]
        for group, training in trainings:
            yield _curve(group, training, self.styles.of(training.method)["color"])

    def _command(self, part: _Part, lacking: Sequence[_Outputs]) -> str:
        """Return the command that makes the predictions."""
        chosen = self.chosen
        words = ["amodalbench", "reproduce", part.name, "--tier", chosen.tier, "--remeasure"]
        words += ["--dataset", part.block.column.dataset(chosen.tier)]
        if chosen.train:
            words += ["--train", chosen.train]
        for method, settings in chosen.methods:
            words += ["--add", method, *_options("--add-set", settings)]
        words += [word for row in chosen.rows for word in ("--row", row)]
        words += _options("--set", flat(chosen.set))
        # A record spares its run, so one in the work folder has to go first.
        own = [each.line.records[0] for each in lacking if not each.line.first.shipped]
        names = ", ".join(f"{work_dir().name}/records/{file_name(it.request, it.keys.score)}" for it in own)
        return f"{shlex.join(words)}  # after deleting {names}" if own else shlex.join(words)


def _prominence(table: Table) -> tuple[bool, bool]:
    """Tables with results on real scenes come first, and then those of every method."""
    return all(line.first.generated for line in table.lines if line.records), not table.spec.every_method


def _outputs(table: Table, block: Block, line: Line, store: Store) -> _Outputs:
    request = table.spec.request(line.row, block.column, table.tier, 0, table.protocol)
    # Planning imports torch and the method, so it is spared for a method that has left nothing here.
    if not request or not (request.predictions or any(work_dir().glob(f"*/{request.method}-*"))):
        return _Outputs(line)
    try:
        plan = plan_anywhere(request, store)
    except BadInput:  # such as absent data, which the table reports
        return _Outputs(line)
    path = plan.prediction.path
    scored = line.records and path.is_file() and file_digest(path) == line.records[0].predictions_sha256
    trainings = [
        _Training(file, step.adapter.name, f"{line.first.label}: {step}{stage}")
        for step in plan.trainings
        for file, stage in ((step.prior_path, " (shape prior)"), (step.path, ""))
        if file.with_name(curve.FILE_NAME).is_file()
    ]
    return _Outputs(line, plan.truth.source, path if scored else None, trainings)


def _latest_trainings() -> Iterator[_Training]:
    """Yield every training in the work folder, from the one that logged last."""
    curves = work_dir().glob(f"training/*/{curve.FILE_NAME}")
    for path in sorted(curves, key=lambda path: -path.stat().st_mtime):
        name = path.parent.name.rpartition("-")[0]
        file = "prior.safetensors" if name.endswith("-prior") else "weights.safetensors"
        yield _Training(path.with_name(file), name.removesuffix("-prior"), f"training/{path.parent.name}")


def _curve(group: str, training: _Training, colour: str) -> CurveFigure:
    title = training.title if training.weights.exists() else f"{training.title} (unfinished)"
    try:
        logged = curve.read_curve(training.weights)
    except BadInput as error:
        return CurveFigure(group, title, problem=str(error))
    if not logged or not logged.rate:
        return CurveFigure(group, title, problem="It has logged no step yet.")
    return CurveFigure(
        group, title, (figures.curves(logged, colour), figures.curves(logged, colour, narrow=True))
    )


def _options(option: str, settings: Mapping[str, object]) -> list[str]:
    pairs = (f"{key}={json.dumps(value, default=str)}" for key, value in settings.items())
    return [word for pair in pairs for word in (option, pair)]


def _absent(lacking: Sequence[_Outputs]) -> str:
    labels = ", ".join(each.line.first.label for each in lacking)
    return f"Pictures need predictions, and the work folder has none for {labels}. To make them:"
