"""`amodalbench run`."""

import argparse
import sys
from contextlib import redirect_stdout

import msgspec
from mmengine import dist

from amodalbench.cli import options
from amodalbench.cli.evaluate import print_scores
from amodalbench.data.folders import SPLITS
from amodalbench.engine import devices, processes
from amodalbench.errors import BadInput
from amodalbench.runs.dry_run import dry_run
from amodalbench.runs.measure import run as run_request
from amodalbench.runs.measure import with_weights_snapshot
from amodalbench.runs.plan import make_plan
from amodalbench.runs.summary import summary
from amodalbench.store.request import Request


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD")
    parser.add_argument("dataset", metavar="DATASET", help="what to test on: a known name or a path")
    parser.add_argument("--task", choices=["completion", "detection"], help="default: the method's own")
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
        "--keep-weights", action="store_true", help="after an edit to the code, only predict again"
    )
    again.add_argument("--dry-run", action="store_true", help="print the steps and their settings, and stop")
    parser.add_argument(
        "--time-steps", type=options.count, metavar="N", help="with --dry-run, estimate hours and memory"
    )
    options.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    request = Request(
        method=args.method,
        test=f"{args.dataset}:{args.split}" if args.split else args.dataset,
        tier=args.tier,
        task=args.task,
        train=args.train,
        seed=args.seed,
        overrides=options.overrides(args),
        protocol=args.protocol,
        images=args.images,
        train_images=args.train_images,
        weights=args.weights,
        detections=args.detections,
    )
    if args.time_steps and not args.dry_run:
        raise BadInput("--time-steps goes with --dry-run")
    if args.dry_run:
        return _dry_run(request, args)
    # Whatever a plugin prints must not land in the JSON.
    with redirect_stdout(sys.stderr), devices.using(args.device):
        request = with_weights_snapshot(request)
        record = run_request(request, afresh=args.fresh, keep_weights=args.keep_weights)
        plan = make_plan(request)
    for line in summary(record, plan):
        processes.say(line)
    if dist.is_main_process():
        print_scores(record.scores, args.json)
    return 0


def _dry_run(request: Request, args: argparse.Namespace) -> int:
    with redirect_stdout(sys.stderr), devices.using(args.device):
        found = dry_run(request, args.time_steps)
    if dist.is_main_process():
        print(msgspec.json.encode(found).decode() if args.json else "\n".join(found.lines()))
    return 0
