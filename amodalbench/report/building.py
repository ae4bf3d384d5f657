"""Gather a report's tables, charts, pictures and training curves. Nothing is trained."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from amodalbench import catalog
from amodalbench.engine import curve
from amodalbench.errors import BadInput
from amodalbench.files import file_digest, work_dir, write_atomic
from amodalbench.report import claims, figures
from amodalbench.report.drawing import Gallery, Panel
from amodalbench.report.html import tables_page
from amodalbench.store.record import file_name
from amodalbench.store.request import as_options, flat
from amodalbench.tables.cells import Block, Line, Table
from amodalbench.tables.lookup import plan_anywhere
from amodalbench.tables.selection import Selection, score_files_and_fill, select

FIGURE_OBJECTS = 3
OTHER_CURVES = 12  # the most that are drawn of trainings that no table of the report names


class Part:
    """One table on one dataset, with what the work folder holds for the first seed of each row."""

    def __init__(self, name: str, table: Table, block: Block, chosen: Selection) -> None:
        """`name` is the table as the user named it."""
        self.table, self.block, self.standing = table, block, claims.standing(table, block)
        self.measured = [line for line in block.lines if line.records]
        self.predictions: list[tuple[str, Path]] = []  # each row's label, and the very file that was scored
        self.trainings: dict[Path, str] = {}  # the title of each that has a curve, by its weights' path
        lacking = [line for line in block.lines if not self._find_outputs(line, chosen) and line.records]
        self.panels: list[Panel] = []
        self.absent = self.command = ""  # why some rows have no pictures, and the command that makes them
        if lacking and table.spec.scores_masks:
            labels = "; ".join(line.first.label for line in lacking)  # a label may hold a comma
            self.absent = f"Pictures need predictions, and there are none for {labels}. To make them:"
            self.command = _command(name, block.column.dataset(table.tier), chosen, lacking)
        self.title = f"{block.title} (generated)" if block.first.generated else block.title
        if table.tier_matters:
            self.title += ", tier smoke (not a result)" if table.tier == "smoke" else f", tier {table.tier}"

    def _find_outputs(self, line: Line, chosen: Selection) -> bool:
        """Note the line's trainings and predictions. Return whether it has predictions."""
        request = line.request
        # Planning imports torch and the method, so it is spared for a method that has left nothing here.
        if not request or not (request.predictions or any(work_dir().glob(f"*/{request.method}-*"))):
            return False
        try:
            plan = plan_anywhere(request, chosen.store())
        except BadInput:  # such as absent data, which the table reports
            return False
        for step in plan.trainings:
            for file, stage in ((step.prior_path, " (shape prior)"), (step.path, "")):
                if file.with_name(curve.FILE_NAME).is_file():
                    self.trainings.setdefault(file, f"{line.first.label}: {step}{stage}")
        path, self.truth = plan.prediction.path, plan.truth.source
        if line.records and path.is_file() and file_digest(path) == line.records[0].predictions_sha256:
            self.predictions.append((line.first.label, path))
            return True
        return False

    @property
    def files(self) -> set[Path]:
        return {path for _, path in self.predictions}

    def gallery(self) -> Gallery:
        return Gallery(catalog.load(self.truth), self.table.spec.task, self.predictions)

    def chart(self, narrow: bool = False, format_: str = "svg") -> bytes:
        return figures.charts(self.measured, self.title, format_, narrow)


def write_report(
    names: Sequence[str], chosen: Selection, out: Path, figure: Path | None, charts: Path | None
) -> None:
    """With no `names`, it has every table with a record or a curve, and the latest other trainings."""
    parts: list[Part] = []
    filled = {name: score_files_and_fill(it, chosen) for name, it in select(names or ["all"], chosen).items()}
    for name in filled if names else sorted(filled, key=lambda it: _prominence(filled[it])):
        its = [Part(name, filled[name], block, chosen) for block in filled[name].blocks]
        if names or any(part.measured or part.trainings for part in its):
            parts += its
    curves = list(_curves(parts, with_others=not names))
    if not parts and not curves:
        raise BadInput(f"no table has a record; try `amodalbench reproduce demo --tier {chosen.tier}`")
    tables = list({id(part.table): part.table for part in parts}.values())
    parts = [part for part in parts if part.measured]
    if figure or charts:
        _save_figures(parts, figure, charts)
    for part in parts:
        # An incomplete gallery adds nothing where a fuller one has all its masks.
        covered = part.absent and any(part.files < other.files for other in parts)
        if part.predictions and part.table.spec.scores_masks and not covered:
            try:
                part.panels = part.gallery().panels()
            except BadInput as error:  # such as annotations without their images; the scores still stand
                part.absent, part.command = f"No gallery: {error}", ""
    tier = f", tier {chosen.tier}" if any(table.tier_matters for table in tables) else ""
    answers = claims.answers(part.standing for part in parts if part.standing)
    page = tables_page(tables, f"amodalbench report{tier}", answers=answers, parts=parts, curves=curves)
    write_atomic(out, page.encode())


def _save_figures(parts: Sequence[Part], figure: Path | None, charts: Path | None) -> None:
    if len(parts) != 1:
        advice = "name one TABLE and one --dataset" if parts else "`amodalbench reproduce` makes records"
        raise BadInput(f"a figure shows one table on one dataset, and {len(parts)} have records; {advice}")
    (part,) = parts
    if figure:
        if part.absent or not part.predictions:
            raise BadInput(f"{part.absent} {part.command}".strip() or "this table's masks are not scored")
        panel = part.gallery().typical(FIGURE_OBJECTS)
        write_atomic(figure, figures.comparison(panel, part.title, figure.suffix[1:].lower()))
    if charts:
        write_atomic(charts, part.chart(format_=charts.suffix[1:].lower()))


def _prominence(table: Table) -> tuple[bool, bool]:
    """Tables with results on real scenes come first, and then those of every method."""
    return all(line.first.generated for line in table.lines if line.records), not table.spec.every_method


def _curves(parts: Sequence[Part], with_others: bool) -> Iterator[tuple[str, str, list[bytes], str]]:
    """Yield each training once: its group, its title, its wide and narrow figures, and why it has none."""
    named: dict[Path, tuple[str, str]] = {}  # by the path of its weights, which are absent until it ends
    for part in parts:
        for weights, title in part.trainings.items():
            named.setdefault(weights, (part.table.heading, title))
    if with_others:
        logs = work_dir().glob(f"training/*/{curve.FILE_NAME}")
        others = [it.parent for it in sorted(logs, key=lambda path: -path.stat().st_mtime)]
        known = {weights.parent for weights in named}
        for folder in [it for it in others if it not in known][:OTHER_CURVES]:
            file = "prior" if folder.name.rpartition("-")[0].endswith("-prior") else "weights"
            named[folder / f"{file}.safetensors"] = "The latest other trainings", f"training/{folder.name}"
    for weights, (group, title) in named.items():
        drawn, problem = [], "It has logged no step yet."
        try:
            if (logged := curve.read_curve(weights)) and logged.rate:
                drawn = [figures.curves(logged, narrow) for narrow in (False, True)]
        except BadInput as error:
            problem = str(error)
        yield group, title if weights.exists() else f"{title} (unfinished)", drawn, problem


def _command(table: str, dataset: str, chosen: Selection, lacking: Sequence[Line]) -> str:
    """Return the command that makes the lacking predictions."""
    words = ["amodalbench", "reproduce", table, "--tier", chosen.tier, "--remeasure", "--dataset", dataset]
    if chosen.train:
        words += ["--train", chosen.train]
    for method, settings in chosen.methods:
        words += ["--add", method, *as_options("--add-set", settings)]
    words += [word for row in chosen.rows for word in ("--row", row)]
    words += as_options("--set", flat(chosen.set))
    # A record spares its run, so one in the work folder has to go first.
    own = [line.records[0] for line in lacking if not line.first.shipped]
    names = ", ".join(f"{work_dir().name}/records/{file_name(it.request, it.keys.score)}" for it in own)
    return f"{shlex.join(words)}  # after deleting {names}" if own else shlex.join(words)
