"""`amodalbench run`."""

import argparse
import sys
from contextlib import redirect_stdout

import msgspec

from amodalbench import api
from amodalbench.cli import options
from amodalbench.cli.evaluate import print_scores
from amodalbench.data.schema import SPLITS
from amodalbench.errors import BadInput
from amodalbench.scoring import TASKS

FILES = ("train", "weights", "detections", "images", "train_images")
PASSED_ON = ("tier", "task", "seed", "protocol", "device", *FILES)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD")
    parser.add_argument("dataset", metavar="DATASET", help="what to test on: a known name or a path")
    parser.add_argument("--task", choices=list(TASKS), help="default: the method's own")
    options.add_tier(parser)
    parser.add_argument("--split", choices=SPLITS, help="default: test; tune on val")
    parser.add_argument("--images", metavar="DIR", help="where DATASET's images are")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--train", metavar="DATASET", help="what to train on; default: DATASET's train split")
    origin.add_argument("--weights", metavar="FILE", help="use these weights instead of training")
    parser.add_argument(
        "--train-images", metavar="DIR", help="default: beside the annotations, else as --images"
    )
    parser.add_argument("--detections", metavar="FILE", help="complete these modal detections")
    parser.add_argument("--seed", type=options.seed, default=0)
    options.add_settings(parser)
    parser.add_argument("--protocol", default="standard", metavar="NAME")
    again = parser.add_mutually_exclusive_group()
    again.add_argument(
        "--fresh", action="store_true", help="run again, then replace the weights and all made from them"
    )
    again.add_argument(
        "--keep-weights", action="store_true", help="after an edit to the method, only predict again"
    )
    again.add_argument("--dry-run", action="store_true", help="print the steps and their settings, and stop")
    parser.add_argument(
        "--time-steps", type=options.count, metavar="N", help="with --dry-run, estimate hours and memory"
    )
    options.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    if args.time_steps and not args.dry_run:
        raise BadInput("--time-steps goes with --dry-run")
    dataset = f"{args.dataset}:{args.split}" if args.split else args.dataset
    asked = {name: getattr(args, name) for name in PASSED_ON}
    asked["set"] = options.overrides(args)
    with redirect_stdout(sys.stderr):  # whatever a plugin prints must not land in the JSON
        if args.dry_run:
            planned = api.dry_run(args.method, dataset, time_steps=args.time_steps, **asked)
        else:
            record = api.run(args.method, dataset, fresh=args.fresh, keep_weights=args.keep_weights, **asked)
    from mmengine import dist  # it loads torch, which --help should not wait for

    if not dist.is_main_process():
        return
    if args.dry_run:
        print(msgspec.json.encode(planned).decode() if args.json else "\n".join(planned.lines()))
    else:
        print_scores(record.scores, args.json)
