"""`amodalbench publish`."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="names or table files; default: all")
    parser.add_argument(
        "--smoke", nargs="*", metavar="METHOD", help="also store smoke summaries; default: of all methods"
    )
    parser.add_argument(
        "--same-output",
        nargs="+",
        default=[],
        metavar="METHOD",
        help="keep the committed records of these methods, whose code was edited without changing any output",
    )


def run(args: argparse.Namespace) -> None:
    from amodalbench.files import results_dir
    from amodalbench.gate.publishing import publish
    from amodalbench.gate.reruns import require_unchanged, store_summaries
    from amodalbench.plugins.registry import method_names
    from amodalbench.runs.cache import carry_over
    from amodalbench.tables.spec import table_names

    require_unchanged(args.same_output)
    carried = list(carry_over(results_dir() / "records", args.same_output))
    for path in [*carried, *publish(args.tables or table_names())]:
        print(path)
    if args.smoke is not None:
        store_summaries(args.smoke or method_names())
