"""`amodalbench check`."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from amodalbench.errors import BadInput
from amodalbench.gate import Finding
from amodalbench.store.request import Request

PARTS = ("records", "tables", "paper", "smoke", "untrained")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part; repeatable")
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="TABLE[/DATASET[/ROW[/METRIC]]]",
        help="fail if these published cells have no `paper` record; * matches anything",
    )
    parser.add_argument(
        "--retrain",
        action="append",
        default=[],
        nargs=2,
        metavar=("METHOD", "DATASET"),
        help="also train this `mini` run again, in the method's own task",
    )
    parser.add_argument("--verbose", action="store_true", help="list every check, not only the failures")


def run(args: argparse.Namespace) -> int:
    from amodalbench.gate import committed, reruns, targets
    from amodalbench.plugins.registry import method_names

    targets.validate(args.require)
    requests = [Request(method=method, test=dataset, tier="mini") for method, dataset in args.retrain]
    parts: dict[str, Callable[[], Iterator[Finding]]] = {
        "records": committed.check_records,
        "tables": committed.check_tables,
        "paper": lambda: targets.check_published(args.require),
        "smoke": lambda: reruns.check_smoke(method_names()),
        "untrained": reruns.check_untrained,
        "retrained": lambda: chain.from_iterable(map(reruns.check_retrained, requests)),
    }
    chosen = list(args.only or PARTS)
    if args.require:
        chosen.append("paper")
    if requests:
        chosen.append("retrained")
    failed = False
    for name in dict.fromkeys(chosen):
        counts: Counter[str] = Counter()
        try:
            for finding in parts[name]():
                counts[finding.outcome] += 1
                if args.verbose or finding.outcome == "FAIL":
                    print(f"{finding.outcome:<8}{finding.subject}: {finding.detail}", flush=True)
        except BadInput as error:  # a damaged record fails the part that reads it, and the others still run
            counts["FAIL"] += 1
            print(f"{'FAIL':<8}{name}: {error}")
        tally = f"{counts['pass']} pass, {counts['FAIL']} fail, {counts['not run']} not run"
        print(f"{name}: {tally}", flush=True)
        failed |= bool(counts["FAIL"])
    return int(failed)
