"""`amodalbench predict`."""

import argparse
import json
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

from amodalbench.cli import options
from amodalbench.data.loose import add_masks, read_frames
from amodalbench.data.pixels import read_rgb
from amodalbench.data.schema import Dataset, Id
from amodalbench.engine import processes
from amodalbench.errors import BadInput
from amodalbench.files import work_dir
from amodalbench.plugins import MaskHead, Rule
from amodalbench.plugins.info import Task
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.records.request import Request
from amodalbench.report.predicted import write_attention, write_frame
from amodalbench.runs.applying import Applied
from amodalbench.runs.plan import plan_model
from amodalbench.runs.steps import Training
from amodalbench.runs.weights import read_header
from amodalbench.tasks.adapter import Adapter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a weights file that `run` wrote, or a method's name")
    parser.add_argument("images", metavar="IMAGES", type=Path, help="a photo, or a folder of frames")
    parser.add_argument(
        "--masks", type=Path, metavar="PATH", help="visible masks to complete; without them, detect"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder; default: under work/predicted")
    parser.add_argument("--stills", action="store_true", help="the folder holds separate photos, not a video")
    parser.add_argument("--category", metavar="NAME", help="the masks' class, for a method that takes one")
    parser.add_argument("--min-score", type=_share, default=0.5, help="of detections to draw; default: 0.5")
    parser.add_argument("--attention", action="store_true", help="draw where each query attends")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--train", metavar="DATASET", help="what `run` trained the method on")
    origin.add_argument("--weights", metavar="FILE", help="such as the authors' checkpoint of the method")
    parser.add_argument("--train-images", metavar="DIR")
    options.add_tier(parser)
    parser.add_argument("--seed", type=options.seed, default=0)
    options.add_settings(parser)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to 1")
    return float(text)


def run(args: argparse.Namespace) -> int:
    processes.start()
    recipe, weights = _model(args, "completion" if args.masks else "detection")
    if args.attention and not hasattr(recipe.method, "attention_maps"):
        raise BadInput(f"--attention needs a mask head with `attention_maps`, and {recipe.name} has none")
    out = args.out or work_dir() / "predicted" / f"{args.images.resolve().stem}-{recipe.name}"
    if args.out and out.exists() and any(out.iterdir()):
        raise BadInput(f"{out} is not empty; delete it, or choose another --out")
    dataset = _dataset(args, recipe, weights)
    with redirect_stdout(sys.stderr):
        applied = Applied(recipe, weights, dataset)
        if not args.out:  # or an earlier call's objects would pass for this one's
            shutil.rmtree(out, ignore_errors=True)
        found = applied.predict(out / "predictions.json", args.min_score)
        for position, (frame, objects) in enumerate(zip(dataset.frames, found, strict=True)):
            rgb = read_rgb(dataset, frame)
            write_frame(out, str(frame.id), rgb, objects)
            if args.attention:
                write_attention(
                    out, str(frame.id), rgb, zip(objects, applied.attention(position), strict=False)
                )
    print(f"{sum(map(len, found))} mask(s) in {len(found)} image(s): {out}")
    if not any(found):
        processes.say(f"No detection scores {args.min_score} or more; --min-score lowers the bar.")
    return 0


def _model(args: argparse.Namespace, task: Task) -> tuple[Adapter, Path | None]:
    name, weights = args.model, args.weights
    if name not in method_names():
        if not Path(name).is_file():
            raise BadInput(f"{name} is not a weights file or a method ({', '.join(method_names())})")
        if args.train or args.weights:
            raise BadInput("--train and --weights go with a method's name, not with a weights file")
        if (given := read_header(Path(name))) is None:
            raise BadInput(f"{name} was not written by amodalbench; use `predict METHOD --weights {name}`")
        name, weights = given.method, name
    method = get_method(name)
    if weights and (header := read_header(Path(weights))) and header.task != task:
        advice = "give visible masks with --masks" if task == "detection" else "leave out --masks"
        raise BadInput(f"{weights} holds weights for {header.task}; {advice}")
    if task == "detection" and not issubclass(method, MaskHead):
        raise BadInput(f"{name} completes objects; give their visible masks with --masks")
    if not (weights or args.train or issubclass(method, Rule)):
        raise BadInput(f"{name} needs weights; add --train DATASET, naming what `run` trained it on")
    request = Request(
        method=name,
        test=args.train or "orbit-simple",  # a plan wants a test set, which is never opened here
        tier=args.tier,
        task=task,
        train=args.train,
        seed=args.seed,
        overrides=options.overrides(args),
        images=args.train_images,
        train_images=args.train_images,
        weights=weights,
    )
    adapter, origin = plan_model(request, task)
    if isinstance(origin, Training) and not origin.path.exists():
        raise BadInput(f"{work_dir()} has no such weights. Train them with: {_training_command(request)}")
    return adapter, origin.path if origin else None


def _training_command(request: Request) -> str:
    words = ["amodalbench", "run", request.method, request.test, "--task", str(request.task)]
    words += ["--train", request.test] * (":" in request.test or Path(request.test).exists())
    words += ["--images", request.images] if request.images else []
    words += ["--tier", request.tier] * (request.tier != "mini") + ["--seed", str(request.seed)] * bool(
        request.seed
    )
    for key, value in request.overrides.items():
        words += ["--set", f"{key}={json.dumps(value, default=str)}"]
    return shlex.join(words)


def _dataset(args: argparse.Namespace, recipe: Adapter, weights: Path | None) -> Dataset:
    header = read_header(weights) if weights else None
    categories: dict[Id, str] = dict(header.categories) if header else {1: args.category or "object"}
    dataset = read_frames(
        args.images, categories, bool(args.masks) and args.images.is_dir() and not args.stills
    )
    if not args.masks:
        return dataset
    named = [id_ for id_, name in categories.items() if args.category in (None, name)]
    if not named:
        raise BadInput(f"--category {args.category!r}: these weights know {', '.join(categories.values())}")
    if "category" in recipe.inputs and len(named) > 1:
        processes.say(
            f"Every object is taken to be a {categories[named[0]]!r}; --category names another class."
        )
    if absent := add_masks(dataset, args.masks, named[0]):
        processes.say(f"{len(absent)} image(s) have no mask file and so no objects, first {absent[0].path}.")
    return dataset
