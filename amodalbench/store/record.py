"""A record is one measured result, with everything needed to say whether it is still current."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from amodalbench.errors import BadInput
from amodalbench.files import key_of, read_cached, results_dir, work_dir, write_atomic
from amodalbench.scoring import Scores
from amodalbench.scoring.notes import from_sentence
from amodalbench.store.request import Request

FORMAT_VERSION = 3  # version 1 lacks the fields that have defaults below; 1 and 2 hold notes as sentences


class Keys(msgspec.Struct):
    train: list[str]  # in the order they ran; empty without training
    predict: str
    score: str
    lineage: str = ""  # like `score`, but the same after an edit to a method's code


class Reads(msgspec.Struct):
    """It holds what an outside plugin read in one step, beyond what the step's key covers."""

    files: dict[str, str] = {}  # a digest of each file, folder and module, by its path
    tensors: str = ""  # a digest of what the plugin holds once it is built
    classes: int = 1  # the number that it was built for


class StepRecord(msgspec.Struct, omit_defaults=True):
    """It describes a training, a prediction or the scoring."""

    name: str
    key: str
    covers: dict[str, Any]  # what the key is a hash of
    settings: dict[str, Any] = {}  # all of them, resolved
    reads: Reads | None = None


class About(msgspec.Struct, omit_defaults=True):
    """It holds what a table says of a row, whether or not it has been run."""

    title: str
    route: str  # direct, crops (a head doing completion), modal-detector, pseudo-labels or file
    inputs: dict[str, str] = {}
    reconstruction: bool = False
    trained_on: str = ""  # in words; empty for a method without weights
    small: bool = False  # it trains a smaller network than its `paper` settings build


class Stage(msgspec.Struct):
    """It holds the statistics of one training."""

    name: str
    steps: int
    seconds: float
    cpu_seconds: float
    data_seconds: float
    loss: float
    hardware: str


class Record(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    request: Request
    status: Literal["retrained", "run", "rescored"]  # trained here; nothing to train; given a file
    route: str
    method_version: int | None
    reconstruction: bool
    inputs: dict[str, str]  # each is true, predicted, estimated, default or zero
    trained_on_test: bool
    keys: Keys
    fingerprints: dict[str, str]
    settings: dict[str, Any]
    predictions_sha256: str
    parameters: int | None
    stages: list[Stage]
    predict_seconds: float | None
    hardware: str
    versions: dict[str, str]
    created: str
    scores: Scores  # its notes also hold the run's own, such as classes that the model lacks
    trained_on: str = ""
    shortfall: dict[str, str] = {}  # by split: how it differs much from its card
    steps: list[StepRecord] = []  # in the order they ran
    cached: bool = False  # found rather than measured by this call; never stored
    seal: str = ""  # a hash of the rest, which shows an edit by hand; it is no signature


def file_name(request: Request, score_key: str) -> str:
    return f"{'file' if request.predictions else request.method}-{score_key}.json"


def write_record(record: Record, folder: Path) -> Path:
    fields = msgspec.json.decode(msgspec.json.encode(record))
    del fields["cached"]
    fields["format_version"] = FORMAT_VERSION
    fields["seal"] = _seal(fields)
    # A line per field: small, and still readable in a diff.
    lines = [b" %b: %b" % (msgspec.json.encode(key), msgspec.json.encode(it)) for key, it in fields.items()]
    path = folder / file_name(record.request, record.keys.score)
    write_atomic(path, b"{\n" + b",\n".join(lines) + b"\n}\n")
    return path


def read_record(path: Path) -> Record:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if fields.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise BadInput(f"{path} has record format {fields.get('format_version')}; upgrade amodalbench")
        if fields.get("seal") != _seal(fields):
            raise BadInput(f"{path} was changed after it was measured. Restore it, or delete it and rerun.")
        if fields["format_version"] < 3:
            fields["scores"]["notes"] = [from_sentence(note) for note in fields["scores"]["notes"]]
        record = msgspec.convert(fields, Record)
        if record.format_version < 3:
            record.scores.widen_stored()
        if record.status == "retrained" and not record.keys.train:  # earlier releases said so of a rule too
            record.status = "run"
        return record
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is not a whole record: {error}") from error


def _seal(fields: dict[str, Any]) -> str:
    return key_of({key: value for key, value in fields.items() if key != "seal"})


class Store:
    """Records are looked up in this work folder first, and then among the shipped ones."""

    def __init__(self, own: bool = True, shipped: bool = True) -> None:
        self.own, self.shipped = own, shipped
        roots = [(work_dir(), own), (results_dir(), shipped)]
        self.folders = [root / "records" for root, is_asked in roots if is_asked]

    def paths(self, method: str = "[!.]*") -> list[Path]:
        """List the files of one method's records, or of all, whether current or not."""
        return [path for folder in self.folders for path in sorted(folder.glob(f"{method}-{'?' * 16}.json"))]

    def of_method(self, name: str) -> list[Record]:
        """Read those records. A damaged one raises. Callers share them, so they must not change them."""
        return [read_cached(read_record, path) for path in self.paths(name)]
