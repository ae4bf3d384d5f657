"""Read a training's curve, which is what was logged as it ran. This needs no torch.

The file lies beside the weights. Each line is a JSON object with a `step` and MMEngine's scalar names:
`train/loss`, `train/loss/NAME`, `train/lr`, `train/time`, `train/data_time` and `train/grad_norm`, or
`val/METRIC`. A value that was not finite is null.
"""

from pathlib import Path

import msgspec

from amodalbench.errors import BadInput

FILE_NAME = "curve.jsonl"

Row = dict[str, int | float | None]
Series = list[tuple[int, float]]  # step and value, in order


class Curve(msgspec.Struct):
    """Losses and times are means over the steps since the point before."""

    loss: Series  # the sum of `losses`
    losses: dict[str, Series]
    rate: Series  # the schedule's, before any `lr_mult`
    step_seconds: Series
    data_seconds: Series  # the part of `step_seconds` spent waiting for a batch
    validation: dict[str, Series]  # by metric, in percent


def read_curve(weights: Path) -> Curve | None:
    """Read the curve of the training that wrote, or will write, `weights`. Return None if it has none."""
    path = weights.with_name(FILE_NAME)
    if not path.is_file():
        return None
    whole_lines = path.read_bytes().rpartition(b"\n")[0]  # a running training may be writing the last one
    series: dict[str, Series] = {}
    try:
        for row in msgspec.json.Decoder(Row).decode_lines(whole_lines):
            for name, value in row.items():
                if row["step"] is not None and value is not None:
                    series.setdefault(name, []).append((int(row["step"]), value))
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is not a training curve: {error}") from error

    def under(prefix: str) -> dict[str, Series]:
        return {name.removeprefix(prefix): each for name, each in series.items() if name.startswith(prefix)}

    train = under("train/")
    return Curve(
        loss=train.get("loss", []),
        losses=under("train/loss/"),
        rate=train.get("base_lr") or train.get("lr", []),
        step_seconds=train.get("time", []),
        data_seconds=train.get("data_time", []),
        # Earlier releases also logged a validation's times.
        validation={name: each for name, each in under("val/").items() if name not in ("time", "data_time")},
    )
