"""Carry out a `Prediction`."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from amodalbench.data.schema import Dataset
from amodalbench.engine import devices
from amodalbench.engine.infer import write_predictions
from amodalbench.engine.processes import claim, on_first_rank
from amodalbench.errors import BadInput
from amodalbench.runs.cache import Manifest, locked, write_manifest
from amodalbench.runs.reads import reads_of
from amodalbench.runs.steps import Prediction
from amodalbench.runs.weights import load_model
from amodalbench.tasks.adapter import Adapter, Labels

NAMED_CLASSES = 20


def predict(step: Prediction) -> None:
    """An outside plugin predicts again though the file exists, as its key can't cover all that it reads."""
    with (claim if step.cacheable else locked)(step.path, str(step)) as missing:
        if not missing:
            return
        adapter, dataset, since = step.adapter, step.data.load(), time.time_ns()
        model, labels = load_model(adapter, step.weights.path if step.weights else None, dataset)
        if adapter.task == "detection" and not labels:
            raise BadInput(
                f"{dataset.name} shares no class name with the data that {adapter.name} was trained on"
            )
        notes = []
        if unknown := unknown_classes(adapter, dataset, labels):
            fate = (
                "it can't detect them"
                if adapter.task == "detection"
                else "they get a label that no class has"
            )
            notes.append(f"{adapter.name} was not trained on these test classes, so {fate}: {unknown}.")
        clock = time.perf_counter if devices.on_gpu() else time.process_time
        started, unfinished = clock(), step.path.with_suffix(".unfinished")
        with explaining_unknown_classes(adapter, dataset, labels):
            write_predictions(*step.job(model, dataset, labels), unfinished, str(step))
        parameters = sum(each.numel() for each in model.parameters())
        manifest = Manifest(
            inputs=step.inputs(dataset), parameters=parameters, seconds=clock() - started, notes=notes
        )
        manifest.reads = on_first_rank(lambda: reads_of(step, len(dataset.categories), since))
        on_first_rank(lambda: write_manifest(step, manifest))
        on_first_rank(lambda: unfinished.replace(step.path))


def unknown_classes(adapter: Adapter, dataset: Dataset, labels: Labels) -> str:
    """Name the classes of the dataset's objects that the model needs and lacks, with their counts."""
    if not adapter.uses_classes:
        return ""
    objects = (each for each in dataset.instances if not each.crowd and each.category_id not in labels)
    counts = Counter(dataset.categories[each.category_id] for each in objects)
    named = ", ".join(f"{name!r} ({count:,})" for name, count in counts.most_common(NAMED_CLASSES))
    if len(counts) > NAMED_CLASSES:
        named += f" and {len(counts) - NAMED_CLASSES} more"
    return named


@contextmanager
def explaining_unknown_classes(adapter: Adapter, dataset: Dataset, labels: Labels) -> Iterator[None]:
    """Explain the IndexError of a method that looks up an unknown class, whose label is past its last."""
    try:
        yield
    except IndexError as error:
        if not (unknown := unknown_classes(adapter, dataset, labels)):
            raise
        known = ", ".join(dataset.categories[id_] for id_ in labels) or "none of these classes"
        raise BadInput(
            f"{adapter.name} can't take classes that it was not trained on: {unknown}. It knows {known}."
        ) from error
