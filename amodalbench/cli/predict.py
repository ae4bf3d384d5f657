"""`amodalbench predict`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from amodalbench.cli import options
from amodalbench.data.loose import read_frames
from amodalbench.engine import devices, processes
from amodalbench.errors import BadInput
from amodalbench.predict.applying import Predictor, find_model
from amodalbench.predict.output_folder import output_folder
from amodalbench.predict.predicted import write_output
from amodalbench.predict.segmenting import Prompts
from amodalbench.predict.visible import add_visible
from amodalbench.runs.machine import hardware


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a method's name, or a weights file that `run` wrote")
    parser.add_argument("images", metavar="IMAGES", type=Path, help="a photo, or a folder of frames")
    objects = parser.add_argument_group("objects to complete; by default, all that SAM 2.1 finds")
    objects.add_argument("--masks", type=Path, metavar="PATH", help="their visible masks: a file or a folder")
    numbers: dict[str, Any] = {"type": float, "nargs": "+", "action": "append", "default": []}
    objects.add_argument("--box", metavar="N", help="X0 Y0 X1 Y1 around each one's visible part", **numbers)
    objects.add_argument("--point", metavar="N", help="X Y on each one's visible part", **numbers)
    objects.add_argument("--category", metavar="NAME", help="their class, for a method that takes one")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder; default: under work/predicted")
    parser.add_argument("--stills", action="store_true", help="the folder holds separate photos, not a video")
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
    with devices.using(args.device), redirect_stdout(sys.stderr):
        processes.start()
        summary = _predict(args)
    print(summary)
    return 0


def _predict(args: argparse.Namespace) -> str:
    prompts = Prompts(_groups(args.box, 4), _groups(args.point, 2))
    if args.masks and prompts:
        raise BadInput("--masks gives the objects already; leave out --box and --point")
    if (args.masks or prompts) and args.task == "detection":
        raise BadInput("detection finds its own objects; leave out --masks, --box and --point")
    adapter, weights = find_model(
        args.model,
        "completion" if args.masks or prompts else args.task,
        **{name: getattr(args, name) for name in ("train", "train_images", "weights", "tier", "seed")},
        overrides=options.overrides(args),
    )
    if args.attention and not hasattr(adapter.method, "attention_maps"):
        raise BadInput(f"--attention needs a mask head with `attention_maps`, and {adapter.name} has none")
    predictor, completes = Predictor(adapter, weights), adapter.task == "completion"
    video = completes and args.images.is_dir() and not args.stills
    dataset = read_frames(args.images, predictor.categories, video)
    prompts.check(dataset)
    processes.say(f"device: {hardware()}")
    inputs = [each for each in (args.images, args.masks, weights) if each]
    with output_folder(args.out, args.images, adapter.name, inputs) as (out, draft):
        if completes:
            add_visible(dataset, predictor, args.masks or prompts, args.category)
        count = write_output(
            draft,
            predictor,
            dataset,
            args.min_score,
            visible=completes and not args.masks,
            attention=args.attention,
        )
    if not count and not completes:
        processes.say(f"No detection scores {args.min_score} or more; --min-score lowers the bar.")
    return f"{count} mask(s) in {len(dataset.frames)} image(s): {out}"


def _groups(lists: list[list[float]], size: int) -> list[list[float]]:
    return [numbers[at : at + size] for numbers in lists for at in range(0, len(numbers), size)]
