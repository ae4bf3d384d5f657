"""All that needs a CUDA GPU, in one JSON file. `make test-gpu` runs it.

python benchmarks/gpu.py [--out FILE] [--only PART]

Exits with 1 if there is no GPU, a check fails or a target is missed. It downloads no dataset, and the
`paper` models keep random weights.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

import eoras_speed
from msgspec.structs import replace
from paper_rows import Case, batch_cost, cases, many_scenes, memory_cost

from amodalbench.data.made_up import Look, stand_in
from amodalbench.data.schema import Dataset
from amodalbench.engine import devices, processes
from amodalbench.engine.schedule import passes_per_step
from amodalbench.files import work_dir, write_atomic
from amodalbench.plugins.registry import get_method, method_names
from amodalbench.runs import measure
from amodalbench.runs.dry_run import time_steps, untrained_model
from amodalbench.runs.resolve import find_adapter
from amodalbench.runs.training import hardware
from amodalbench.scoring import TASKS
from amodalbench.store.request import Request

MOST_SECONDS = 8 * 60
MOST_GIB = 22  # a 24 GB card has 22.3 GiB, of which CUDA itself takes some
MOST_WAIT = 0.1
# One row for each way of making a batch.
WAIT_ROWS = (
    "eoras-1/MOVi-B/EoRaS",
    "eoras-1/MOVi-B/PCNet",
    "eoras-1/MOVi-B/SaVos-sup.",
    "aisformer-1/KINS/AISFormer R50",
)
WAIT_STEPS = 2 * processes.MOST_WORKERS  # the loader prepares as many ahead, so as many again warm it up

Result = dict[str, Any]  # `ok`, and what was measured
Checks = Iterator[tuple[str, Callable[[], Result]]]


def train_and_predict(method: str, task: str, mixed: bool) -> Result:
    shared = {"train.mixed_precision": mixed, "prior.mixed_precision": mixed, "train.validations": 2}
    record = measure.run(
        Request(method=method, test=TASKS[task].smoke_set, task=task, tier="smoke", shared=shared)
    )
    used = {record.hardware, *(stage.hardware for stage in record.stages)}
    losses = [stage.loss for stage in record.stages]
    return {"ok": used == {hardware()}, "losses": losses, "metrics": record.scores.metrics}


def methods() -> Checks:
    for name in method_names():
        for task in TASKS:
            if find_adapter(get_method(name), task):
                for precision in ("fp32", "mixed"):
                    yield (
                        f"{name}, {task}, {precision}",
                        partial(train_and_predict, name, task, precision == "mixed"),
                    )


def eoras_throughput() -> Result:
    seconds = partial(eoras_speed.training_step_seconds, devices.device().type, repeats=5)
    baseline = seconds(batched=False, mixed=False)
    fp32, mixed = (baseline / seconds(batched=True, mixed=mixed) for mixed in (False, True))
    target = eoras_speed.THROUGHPUT_TARGET
    return {"ok": mixed >= target, "times_in_fp32": fp32, "times_in_mixed": mixed, "target": target}


def data_wait(case: Case, steps: int = WAIT_STEPS) -> Result:
    dataset = _stand_in(case.look, objects=12, scenes=many_scenes(case.look))
    trial = time_steps(*untrained_model(case.adapter, dataset), steps, warm_up=steps)
    measured = {"share": trial.data_share, "step_seconds": trial.step_seconds}
    return {"ok": trial.data_share < MOST_WAIT, **measured, "workers": processes.loader_workers()}


def speed() -> Checks:
    yield "EoRaS against frame by frame", eoras_throughput
    by_row = {row: case for case in cases(batch_cost) for row in case.rows}
    for row in WAIT_ROWS:
        yield f"waiting for data: {row}", partial(data_wait, by_row[row])


def peak_memory(case: Case) -> Result:
    """Of the second step, which has the optimiser's state. 128 objects fill the quota of positive regions."""
    dataset = _stand_in(case.look, objects=128 if case.adapter.task == "detection" else 4, scenes=1)
    model, samples, schedule = untrained_model(case.adapter, dataset)
    passes = passes_per_step(schedule)  # beyond the second, they add nothing
    schedule = replace(schedule, batch_size=schedule.batch_size // passes * min(passes, 2), workers=0)
    gib = time_steps(model, samples, schedule, steps=1, warm_up=1).peak_bytes / 2**30
    return {"ok": gib < MOST_GIB, "peak_gib": gib, "rows": case.rows}


def memory() -> Checks:
    return ((str(case), partial(peak_memory, case)) for case in cases(memory_cost))


def gate(*words: str) -> Checks:
    """Starts at once, and runs on the CPU beside the other checks until it is asked for."""
    log = work_dir() / "gate.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    own_folder = {**os.environ, "AMODALBENCH_WORK": str(work_dir() / "gate")}
    with log.open("wb") as file:
        command = [sys.executable, "-m", "amodalbench", "check", *words]
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT, env=own_folder)

    def finish() -> Result:
        return {"ok": process.wait() == 0, "output": log.read_text(errors="replace").splitlines()[-30:]}

    return iter([("amodalbench check", finish)])


# Speed comes last, when the gate has left the cores.
PARTS: dict[str, Callable[[], Checks]] = {"methods": methods, "memory": memory, "gate": gate, "speed": speed}


@cache
def _stand_in(look: Look, objects: int, scenes: int) -> Dataset:
    return stand_in(look, Path(tempfile.mkdtemp(dir=work_dir())), objects, scenes)


def run_parts(parts: dict[str, Checks], out: Path) -> bool:
    """A check that fails stops no other, and the file is whole after each."""
    started = time.monotonic()
    report: dict[str, Any] = {"ok": False, "hardware": hardware(), "versions": measure.versions()}

    def write() -> None:
        report["seconds"] = time.monotonic() - started
        write_atomic(out, json.dumps(report, indent=1).encode() + b"\n")

    results = []
    for part, checks in parts.items():
        for name, check in checks:
            began = time.monotonic()
            try:
                with redirect_stdout(sys.stderr):
                    result = check()
            except Exception:
                result = {"ok": False, "error": traceback.format_exc()}
            report.setdefault(part, {})[name] = {**result, "seconds": time.monotonic() - began}
            results.append(result["ok"])
            print(f"{'ok  ' if result['ok'] else 'FAIL'} {part}: {name}", flush=True)
            write()
    in_time = time.monotonic() - started < MOST_SECONDS
    report["ok"] = bool(results) and all(results) and in_time
    write()
    late = "" if in_time else f", which is over the {MOST_SECONDS} s allowed"
    print(f"{sum(results)} of {len(results)} checks pass, in {report['seconds']:.0f} s{late}. See {out}")
    return report["ok"]


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=work_dir() / "gpu.json")
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part; repeatable")
    args = parser.parse_args(words)
    if not devices.on_cuda():
        print("No CUDA GPU is in use, so nothing was tested or measured.", file=sys.stderr)
        return 1
    with tempfile.TemporaryDirectory() as folder:  # an earlier run's results must spare no work
        os.environ["AMODALBENCH_WORK"] = folder
        processes.start()
        parts = {name: part() for name, part in PARTS.items() if name in (args.only or PARTS)}
        return 0 if run_parts(parts, args.out) else 1


if __name__ == "__main__":
    sys.exit(main())
