"""`amodalbench predict`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from amodalbench import api
from amodalbench.cli import options
from amodalbench.errors import BadInput


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a method's name, or a weights file that `run` wrote")
    parser.add_argument("images", metavar="IMAGES", type=Path, help="a photo, or a folder")
    objects = parser.add_argument_group("objects to complete; by default, all that SAM 2.1 finds")
    objects.add_argument("--masks", type=Path, metavar="PATH", help="their visible masks: a file or a folder")
    numbers: dict[str, Any] = {"type": float, "nargs": "+", "action": "append", "default": []}
    objects.add_argument("--box", metavar="N", help="X0 Y0 X1 Y1 around each one's visible part", **numbers)
    objects.add_argument("--point", metavar="N", help="X Y on each one's visible part", **numbers)
    objects.add_argument("--category", metavar="NAME", help="their class, for a method that takes one")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder; default: under work/predicted")
    folder = parser.add_argument_group("a folder is a video with --masks, --box or --point, and else photos")
    kind = folder.add_mutually_exclusive_group()
    kind.add_argument("--video", action="store_true", default=None, help="it holds a video's frames")
    kind.add_argument("--stills", action="store_false", dest="video", default=None, help="it holds photos")
    parser.add_argument("--min-score", type=_share, default=0.5, help="of detections to draw; default: 0.5")
    parser.add_argument("--attention", action="store_true", help="draw where each query attends")
    parser.add_argument("--task", choices=["completion", "detection"], help="default: the model's own")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--train", metavar="DATASET", help="what `run` trained the method on")
    origin.add_argument("--weights", metavar="FILE", help="such as the authors' checkpoint of the method")
    parser.add_argument("--train-images", metavar="DIR")
    options.add_tier(parser)
    parser.add_argument("--seed", type=options.seed, default=0)
    options.add_settings(parser)
    options.add_device(parser)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to 1")
    return float(text)


def run(args: argparse.Namespace) -> int:
    from amodalbench.engine import processes

    if args.masks and (args.box or args.point):
        raise BadInput("--masks gives the objects already; leave out --box and --point")
    given = args.masks or args.box or args.point
    if given and args.task == "detection":
        raise BadInput("detection finds its own objects; leave out --masks, --box and --point")
    with redirect_stdout(sys.stderr):
        processes.start()
        model = api.load(
            args.model,
            task="completion" if given else args.task,
            set=options.overrides(args),
            **_named(args, "train", "train_images", "weights", "tier", "seed", "device"),
        )
        processes.say(f"device: {model.device}")
        written = model.predict(
            args.images,
            boxes=_groups(args.box, 4),
            points=_groups(args.point, 2),
            **_named(args, "masks", "category", "video", "min_score", "attention", "out"),
        )
    print(f"{written.masks} mask(s) in {written.images} image(s): {written.folder}")
    return 0


def _named(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names}


def _groups(lists: list[list[float]], size: int) -> list[list[float]]:
    return [numbers[at : at + size] for numbers in lists for at in range(0, len(numbers), size)]
