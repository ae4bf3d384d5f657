"""EoRaS at the paper's size against the same network run a frame at a time in fp32, as its authors run it.

python benchmarks/eoras_speed.py [--count-only]

Exits with 1 if a target is missed. Training throughput is measured only where there is a GPU.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from amodalbench.plugins import Backbone
from amodalbench.plugins.completion import Tensors
from amodalbench_methods.eoras import EoRaS
from amodalbench_methods.eoras.base import focal_loss
from amodalbench_methods.eoras.frame_by_frame import frame_by_frame

FRAMES = 12
CAMERAS = {
    "movi": [1.09375, 0, -0.5, 0, -1.09375, -0.5, 0, 0, -1],
    "kitti": [721.5377, 0, 609.5593, 0, 721.5377, 172.854, 0, 0, 1],
}
GFLOP_TARGETS = {"movi": 60, "kitti": 24}
THROUGHPUT_TARGET = 3


def build(device: str, fused: bool) -> EoRaS:
    """The same weights whether fused or not."""
    torch.manual_seed(0)
    network = EoRaS(Backbone(), geometry="released", fused_attention=fused)
    for name, parameter in network.named_parameters():
        if name.endswith("bn3.weight"):
            torch.nn.init.ones_(parameter)  # zeros would hide the ResNet's blocks from the comparison
    return network.to(device).eval()


def make_clip(camera: str, device: str) -> Tensors:
    # Whether the BEV sees anything depends on the camera's values, which the meta device doesn't hold.
    intrinsics = torch.tensor(CAMERAS[camera], device="cpu" if device == "meta" else device)
    rgb = torch.rand(1, FRAMES, 3, 128, 128, device=device)
    return {"rgb": rgb, "released_intrinsics": intrinsics.expand(1, FRAMES, 9)}


def gflop_a_frame(run: Callable[[], object]) -> float:
    # The counter doesn't know every fused attention kernel; the math backend does the same products openly.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops() / FRAMES / 1e9


def seconds(run: Callable[[], object], device: str, repeats: int = 1) -> float:
    def now() -> float:
        if device != "cuda":
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    started = now()
    for _ in range(repeats):
        run()
    return (now() - started) / repeats


def report(met: bool, text: str) -> bool:
    print(f"{'ok    ' if met else 'MISSED'} {text}")
    return met


@torch.no_grad()
def count_operations() -> list[bool]:
    ours, plain, results = build("meta", True), build("meta", False), []
    for camera, target in GFLOP_TARGETS.items():
        clip = make_clip(camera, "meta")
        baseline = gflop_a_frame(partial(frame_by_frame, plain, clip))
        fused, unfused = (gflop_a_frame(partial(each.infer, clip, ["amodal"])) for each in (ours, plain))
        text = f"{camera}: {fused:.1f} GFLOP a frame (target {target}, frame by frame {baseline:.1f})"
        results += [report(fused <= target, text), report(fused == unfused, "fused attention is counted")]
    return results


@torch.no_grad()
def compare_outputs(device: str) -> list[bool]:
    ours, plain, results = build(device, True), build(device, False), []
    for camera in CAMERAS:
        clip, fast, slow = make_clip(camera, device), {}, {}
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            ours_took = seconds(lambda: fast.update(ours.infer(clip, ["amodal"])), device)  # noqa: B023
            plain_took = seconds(lambda: slow.update(frame_by_frame(plain, clip)), device)  # noqa: B023
        error = float((fast["amodal"] - slow["amodal"]).abs().max() / slow["amodal"].std())
        text = (
            f"{camera}: logits differ by {error:.0e} of their spread; {plain_took / ours_took:.2f}× as fast"
        )
        results.append(report(error < 1e-3, text))
    return results


def training_step_seconds(device: str, batched: bool, mixed: bool, repeats: int = 10) -> float:
    network, clip = build(device, fused=batched).train(), make_clip("movi", device)
    truth = torch.rand(1, FRAMES, 121, 121, device=device).round()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=batched or None)
    scaler = torch.GradScaler(device, enabled=mixed)

    def step() -> None:
        with torch.autocast(device, enabled=mixed):
            logits = network(clip) if batched else frame_by_frame(network, clip)
            loss = torch.stack([focal_loss(each, truth).mean() for each in logits.values()]).sum()
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    seconds(step, device, repeats)  # warm-up
    return seconds(step, device, repeats)


def compare_training() -> bool:
    baseline = training_step_seconds("cuda", batched=False, mixed=False)
    fp32, mixed = (baseline / training_step_seconds("cuda", True, mixed) for mixed in (False, True))
    text = f"training on {torch.cuda.get_device_name()}: {fp32:.1f}× in fp32, {mixed:.1f}× in mixed precision"
    return report(mixed >= THROUGHPUT_TARGET, f"{text} (target {THROUGHPUT_TARGET})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count-only", action="store_true", help="count operations without running any")
    count_only = parser.parse_args().count_only
    results = count_operations()
    if not count_only:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        results += compare_outputs(device)
        if device == "cuda":
            results.append(compare_training())
        else:
            print("       training throughput is unmeasured: there is no GPU")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
