"""The CPU time that each `paper` row needs to make the batch of one optimiser step, with its flow cached.

python benchmarks/paper_batches.py [--only TEXT]

Exits with 1 if a row needs over 0.5 CPU-seconds. The data is made up, at the official sizes.
"""

import argparse
import os
import sys
import tempfile
import time
from functools import lru_cache
from pathlib import Path

from paper_rows import Case, batch_cost, cases, many_scenes

from amodalbench.data.made_up import Look, stand_in
from amodalbench.data.schema import Dataset
from amodalbench.engine import processes
from amodalbench.engine.schedule import Batches, passes_per_step
from amodalbench.files import work_dir
from amodalbench.runs.dry_run import untrained_model

LIMIT_SECONDS = 0.5
BATCHES = 3
OBJECTS = 15  # in a frame, as in MOVi-D


@lru_cache(maxsize=1)
def _dataset(look: Look) -> Dataset:
    return stand_in(look, Path(tempfile.mkdtemp(dir=work_dir())), OBJECTS, many_scenes(look))


def batch_seconds(case: Case) -> float:
    _, samples, schedule = untrained_model(case.adapter, _dataset(case.look))
    batches = Batches(samples, schedule.batch_size, 0, passes_per_step(schedule))
    batches[0]  # fills the flow cache
    started = time.process_time()
    assert all(isinstance(batches[1 + step], list) for step in range(BATCHES))
    return (time.process_time() - started) / BATCHES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose TABLE/DATASET/ROW holds this")
    only = parser.parse_args().only
    processes.start()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AMODALBENCH_WORK"] = folder
        chosen = [case for case in cases(batch_cost) if any(only in row for row in case.rows)]
        for case in sorted(chosen, key=lambda each: each.look[:4]):
            seconds = batch_seconds(case)
            results.append(seconds <= LIMIT_SECONDS)
            print(f"{'ok    ' if results[-1] else 'MISSED'} {seconds:.2f} CPU-seconds: {case}", flush=True)
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
