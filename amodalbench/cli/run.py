"""`amodalbench run`."""

import argparse
import sys
from contextlib import redirect_stdout

from mmengine import dist

from amodalbench.cli import options
from amodalbench.cli.evaluate import print_scores
from amodalbench.data.folders import SPLITS
from amodalbench.engine import devices, processes
from amodalbench.records.request import Request
from amodalbench.runs.measure import run as run_request
from amodalbench.runs.plan import make_plan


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
    # Whatever a plugin prints must not land in the JSON.
    with redirect_stdout(sys.stderr), devices.using(args.device):
        record = run_request(request, afresh=args.fresh, keep_weights=args.keep_weights)
        plan = make_plan(record.request if request.weights else request)
    if record.cached:
        processes.say(f"This result is cached, from {record.created}; --fresh runs it again.")
    processes.say(f"device: {record.hardware}")
    for stage in record.stages:
        processes.say(
            f"{stage.name}: {stage.steps} steps, {stage.cpu_seconds:.0f} CPU-seconds, "
            f"{stage.data_seconds / stage.seconds:.0%} of the time waiting for data"
        )
    files = [*(("weights", each.path) for each in plan.trainings), ("predictions", plan.prediction.path)]
    for kind, path in files:
        processes.say(f"{kind}: {path}" + " (deleted; --fresh runs it again)" * (not path.exists()))
    if plan.train and (short := record.shortfall.get(plan.train.name)):
        processes.say(f"The training set is not the official {plan.train.name}: it has {short}.")
    if record.trained_on_test:
        processes.say("These scores are on training images.")
    if args.tier == "smoke":
        processes.say("The smoke tier only proves the wiring. These numbers are not results.")
    elif record.small and plan.train and plan.train.source.kind != "generated":
        processes.say("This is the small model of the mini tier; --tier paper trains the published one.")
    if dist.is_main_process():
        print_scores(record.scores, args.json)
    return 0
