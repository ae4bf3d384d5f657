"""The activations that each `paper` row keeps for the backward pass, in fp32, in one pass.

python benchmarks/paper_memory.py [--only TEXT]

Exits with 1 if a row keeps 16 GiB or more. It needs no GPU: a small forward pass runs on the CPU and is
scaled. That is one clip of up to three frames, or one image with a sixteenth of the pixels and of the
regions. Padding and whatever does not grow are scaled too, so the figure errs high.
"""

import argparse
import sys

from paper_rows import cases, memory_cost

from amodalbench.engine import processes
from amodalbench.runs.dry_run import estimate

LIMIT_GIB = 16


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose TABLE/DATASET/ROW holds this")
    only = parser.parse_args().only
    processes.start()
    results = []
    for case in (case for case in cases(memory_cost) if any(only in row for row in case.rows)):
        cost = estimate(case.adapter, case.look)
        gib = cost.activations / 2**30
        results.append(gib < LIMIT_GIB)
        outcome = "ok    " if results[-1] else "MISSED"
        print(f"{outcome} {gib:5.1f} GiB at {cost.pass_size:2} a pass: {case}", flush=True)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
