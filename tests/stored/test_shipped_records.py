"""The shipped records are pinned, so that a change to the harness can't move a key or a score unnoticed.

After measuring again on purpose, run this file as a script to write the pins, and commit them.
"""

from pathlib import Path

from amodalbench.files import results_dir
from amodalbench.store.record import read_record

PINS = Path(__file__).with_name("shipped_records.tsv")


def pins():
    lines = []
    for path in sorted((results_dir() / "records").glob("*.json")):
        record = read_record(path)
        scores = [f"{value:.4f}" for value in record.scores.metrics.values() if value is not None]
        lines.append("\t".join([path.stem, record.keys.predict, " ".join(scores)]))
    return lines


def test_the_shipped_keys_and_scores_are_as_pinned():
    assert pins() == PINS.read_text().splitlines()


if __name__ == "__main__":
    PINS.write_text("\n".join(pins()) + "\n")
