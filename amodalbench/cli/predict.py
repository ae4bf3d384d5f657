"""Define `amodalbench predict`."""

import argparse
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from amodalbench import api
from amodalbench.cli import options
from amodalbench.errors import BadInput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a method's name, or a weights file that `run` wrote")
    parser.add_argument("images", metavar="IMAGES", type=Path, help="a photo, a folder, or a video file")
    objects = parser.add_argument_group("objects to complete; by default, those that a detector finds")
    objects.add_argument("--masks", type=Path, metavar="PATH", help="their visible masks: a file or a folder")
    numbers: dict[str, Any] = {"type": float, "nargs": "+", "action": "append", "default": []}
    objects.add_argument("--box", metavar="N", help="X0 Y0 X1 Y1 around each one's visible part", **numbers)
    objects.add_argument("--point", metavar="N", help="X Y on each one's visible part", **numbers)
    objects.add_argument("--everything", action="store_true", help="the largest that SAM finds, of any kind")
    objects.add_argument("--detector", metavar="NAME", help="a Hugging Face name or a folder; default: DETR")
    objects.add_argument("--category", metavar="NAME", help="the class of those that no detector named")
    folder = parser.add_argument_group("a folder is a video with --masks, --box or --point, and else photos")
    kind = folder.add_mutually_exclusive_group()
    kind.add_argument("--video", action="store_true", default=None, help="it holds a video's frames")
    kind.add_argument("--stills", action="store_false", dest="video", default=None, help="it holds photos")
    parser.add_argument("--frames", type=_span, default=(0, None), metavar="START:STOP", help="as in Python")
    parser.add_argument("--stride", type=options.count, default=1, metavar="N", help="take every Nth frame")
    parser.add_argument("--export", choices=["coco", "cvat", "labelme"], help="also write labels to correct")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder; default: under work/predicted")
    parser.add_argument("--min-score", type=_share, help="default: 0.9, or 0.5 for MODEL's own detections")
    parser.add_argument("--attention", action="store_true", help="draw where each query attends")
    parser.add_argument("--task", choices=["completion", "detection"], help="default: the model's own")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--train", metavar="DATASET", help="what `run` trained the method on")
    origin.add_argument("--weights", metavar="FILE", help="such as the authors' checkpoint of the method")
    parser.add_argument("--train-images", metavar="DIR", help="the --images of that run")
    options.add_tier(parser)
    parser.add_argument("--seed", type=options.seed, default=0)
    options.add_settings(parser)
    options.add_device(parser)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to 1")
    return float(text)


def _span(text: str) -> tuple[int, int | None]:
    match = re.fullmatch(r"([0-9]{0,9}):([0-9]{0,9})", text)
    if not match or (match[2] and int(match[2]) <= int(match[1] or 0)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range such as 100:200, 100: or :200")
    return int(match[1] or 0), int(match[2]) if match[2] else None


def run(args: argparse.Namespace) -> None:
    from amodalbench.engine import processes
    from amodalbench.predict.pipeline import Options, predict_files

    searches = args.box or args.point or args.everything or args.detector
    if args.masks and searches:
        raise BadInput("--masks gives the objects; leave out --box, --point, --everything and --detector")
    given = args.masks or searches
    if given and args.task == "detection":
        raise BadInput("detection finds its own objects; leave out --masks and the other options for objects")
    with redirect_stdout(sys.stderr):
        processes.start()
        model = api.load(
            args.model,
            task="completion" if given else args.task,
            set=options.overrides(args),
            **_named(args, "train", "train_images", "weights", "tier", "seed", "device"),
        )
        processes.say(f"device: {model.device}")
        chosen = Options(
            boxes=_groups(args.box, 4),
            points=_groups(args.point, 2),
            frames=slice(args.frames[0], args.frames[1], args.stride),
            **_named(args, "images", "masks", "everything", "detector", "category", "min_score"),
            **_named(args, "video", "attention", "export", "out"),
        )
        folder, labelled = predict_files(model, chosen)
    print(f"{sum(len(objects) for _, objects in labelled)} mask(s) in {len(labelled)} image(s): {folder}")


def _named(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _groups(lists: list[list[float]], size: int) -> list[list[float]]:
    return [numbers[at : at + size] for numbers in lists for at in range(0, len(numbers), size)]
