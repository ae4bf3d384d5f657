"""The keys under which format 1 stored a plan's work. None where format 1 could not have made that work."""

from pathlib import Path
from typing import Any

import msgspec

from amodalbench import catalog
from amodalbench.files import key_of
from amodalbench.nn.pretrained import local_file
from amodalbench.runs.fields import fields_of, plain
from amodalbench.runs.plan import Plan
from amodalbench.runs.routes import DetectedObjects, PseudoLabelled
from amodalbench.runs.splits import Split
from amodalbench.runs.steps import GivenFile, Keyed, Prediction, Training, content_digest
from amodalbench.settings import Shapes
from amodalbench.tasks.adapter import Adapter


class _Later(Exception):
    """The plan uses something that format 1 did not have."""


def first_key(product: Plan | Prediction) -> str | None:
    try:
        return _key(product)
    except _Later:
        return None


def first_training_key(prediction: Prediction) -> str | None:
    """It held the test-time settings too, which only the prediction now has."""
    try:
        return _weights(prediction)
    except _Later:
        return None


def _key(product: Keyed) -> str:
    match product:
        case Plan(request=request):
            version, task = product.covers["protocol version"], [product.task] * bool(request.predictions)
            return key_of(_key(product.prediction), _key(product.truth), request.protocol, version, *task)
        case Prediction(adapter=adapter):
            post = getattr(adapter.settings, "post", None)
            return key_of(_model(adapter), _weights(product), _key(product.data), post)
        case DetectedObjects():
            return key_of("detected", _key(product.images), _key(product.detections))
        case PseudoLabelled():
            return key_of("pseudo-labels", _key(product.completions))
        case GivenFile():
            return product.covers["content"]
        case Split(left_out_key=None, source=source):
            return catalog.fingerprint_v1(source) if catalog.available(source) else product.labels
    raise _Later


def _weights(prediction: Prediction) -> str | None:
    if isinstance(weights := prediction.weights, Training):
        return key_of(_model(prediction.adapter), _key(weights.data), weights.seed)
    return _key(weights) if weights else None


def _model(adapter: Adapter) -> str:
    if adapter.pretrained or adapter.version != 1:
        raise _Later
    values: dict[str, Any] = plain(msgspec.to_builtins(adapter.settings))
    for key, field in fields_of(type(adapter), adapter.method).items():
        section, _, name = key.rpartition(".")
        if field.shapes == Shapes.NOTHING:  # format 1 had none such
            (values[section] if section else values).pop(name)
        elif field.added:
            value = (values[section] if section else values).pop(name)
            if value != plain(field.added.before) and section not in adapter.unused_settings():
                raise _Later
    values = {name: section for name, section in values.items() if section != {} or name == "model"}
    if not adapter.trained:
        unused = set(values) - {"model"}
    else:
        unused = {"post"} | (
            set() if adapter.config_group == "heads" else {"prior"} | adapter.unused_settings() & {"backbone"}
        )
    used = {name: section for name, section in values.items() if name not in unused}
    file: Path | None = local_file(adapter.start) if adapter.start else None
    for section in used.values():
        if file and "pretrained" in section:
            section["pretrained"] = content_digest(file)
    return key_of(adapter.name, adapter.method.info.version, adapter.task, 1, used)
