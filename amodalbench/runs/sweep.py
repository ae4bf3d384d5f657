"""Run many requests: in this process, in several, or on Slurm. A failed run never stops the others."""

import os
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from queue import SimpleQueue
from typing import Any

import msgspec
from mmengine import dist

from amodalbench.engine import devices
from amodalbench.engine.processes import MOST_WORKERS, say
from amodalbench.errors import BadInput, RunFailed
from amodalbench.files import work_dir
from amodalbench.runs.measure import measure
from amodalbench.runs.plan import make_plan
from amodalbench.store.record import Store
from amodalbench.store.request import Request

# submitit itself asks for five minutes, and for no cores or memory.
SLURM_DEFAULTS = {
    "smoke": {"timeout_min": 30, "cpus_per_task": 2, "mem_gb": 8},
    "mini": {"timeout_min": 120, "cpus_per_task": 2, "mem_gb": 8},
    "paper": {"timeout_min": 3 * 24 * 60, "cpus_per_task": MOST_WORKERS + 1, "mem_gb": 48},
}
# Slurm's other ways to ask for the same thing, which it refuses to combine.
SLURM_SYNONYMS = {
    "timeout_min": {"time"},
    "cpus_per_task": {"cpus_per_gpu"},
    "mem_gb": {"mem", "mem_per_cpu", "mem_per_gpu"},
    "gpus_per_node": {"gres", "gpus", "gpus_per_task", "num_gpus"},
}


def attempt(request: Request) -> bool:
    """Measure one request, and report a failure instead of raising it."""
    try:
        with redirect_stdout(sys.stderr):
            measure(make_plan(request), Store(shipped=False))
    except Exception as error:
        if dist.is_distributed():  # the other ranks may not have failed, and would wait for this one
            raise
        # Anything else is a plugin's bug, whose author needs the traceback.
        foreseen = isinstance(error, BadInput | RunFailed | OSError)
        say(f"FAILED {request}: {error}" if foreseen else f"FAILED {request}:\n{traceback.format_exc()}")
        return False
    return True


def job_environments(jobs: int, tier: str) -> list[dict[str, str]]:
    """Return each job's variables. A `paper` run fills a GPU, so there may be fewer than `jobs`."""
    gpus = devices.cuda_names()
    if gpus and tier == "paper" and jobs > len(gpus):
        jobs = len(gpus)
        say(f"{jobs} run(s) at a time, since a paper run needs a GPU to itself.")
    common = {"AMODALBENCH_JOBS": str(jobs), "OMP_NUM_THREADS": "1"}
    own = [{"CUDA_VISIBLE_DEVICES": gpu, devices.VARIABLE: "cuda"} for gpu in gpus] or [{}]
    return [common | own[job % len(own)] for job in range(jobs)]


def run_here(requests: list[Request], jobs: int) -> list[bool]:
    if jobs == 1 or not requests:
        return [attempt(request) for request in requests]
    # A process per run, not a pool: one that is killed for memory then takes no other run with it.
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for environment in job_environments(jobs, requests[0].tier):
        free.put(os.environ | environment)

    def in_process(request: Request) -> bool:
        environment = free.get()
        try:
            command, given = [sys.executable, "-P", "-m", __name__], msgspec.json.encode(request)
            status = subprocess.run(command, input=given, env=environment, stdout=2).returncode
        finally:
            free.put(environment)
        if status < 0:
            say(f"FAILED {request}: killed by signal {-status}")
        return status == 0

    with ThreadPoolExecutor(free.qsize()) as pool:
        return list(pool.map(in_process, requests))


def slurm_options(tier: str, jobs: int, given: dict[str, Any]) -> dict[str, Any]:
    names = [*given, *(given.get("slurm_additional_parameters") or ())]
    asked = {name.removeprefix("slurm_").replace("-", "_") for name in names}
    defaults = dict(SLURM_DEFAULTS[tier])
    if devices.asked().startswith("cuda") or (tier == "paper" and devices.asked() != "cpu"):
        defaults["gpus_per_node"] = 1
    kept = {name: value for name, value in defaults.items() if not asked & {name, *SLURM_SYNONYMS[name]}}
    return {"slurm_array_parallelism": jobs, **kept, **given}


def run_on_cluster(requests: list[Request], jobs: int, options: dict[str, Any]) -> list[bool]:
    """`options` are submitit's executor parameters, and `cluster` (slurm, or local to try it out)."""
    try:
        import submitit
    except ImportError as error:
        raise BadInput("--slurm needs submitit: install amodalbench with its [slurm] extra") from error
    options = slurm_options(requests[0].tier, jobs, options)
    try:
        executor = submitit.AutoExecutor(work_dir() / "slurm", cluster=options.pop("cluster", "slurm"))
        executor.update_parameters(**options)
        submitted = executor.map_array(attempt, requests)
    except (RuntimeError, NameError, ValueError, AssertionError) as error:
        raise BadInput(f"--slurm: {error}") from error
    outcomes = []
    for request, job in zip(requests, submitted, strict=True):
        outcomes.append(job.exception() is None and bool(job.result()))
        if not outcomes[-1]:
            say(f"FAILED {request}: see {job.paths.stderr}")
    return outcomes


if __name__ == "__main__":
    try:
        sys.exit(0 if attempt(msgspec.json.decode(sys.stdin.buffer.read(), type=Request)) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
