"""Time AISFormer's head at the paper's size against unfused fp32 attention, which its authors use.

python benchmarks/aisformer_attention.py

Exits with 1 if the outputs differ, or if fused attention without dropout saves no memory. Mixed precision is
measured only where there is a GPU.
"""

import sys
import time

import torch
from torch import Tensor, nn
from torch.utils.benchmark import Timer, timer

from amodalbench_methods.aisformer import AISFormer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
REGIONS = 128 if DEVICE == "cuda" else 4  # 128 is an image's most positives
REPEATS = 20 if DEVICE == "cuda" else 3


def build(fused: bool, dropout: float) -> AISFormer:
    """Build a head that has the same weights whether fused or not."""
    torch.manual_seed(0)
    head = AISFormer(256, 14, dropout=dropout, fused=fused)
    nn.init.normal_(head.pixel_projection.weight, std=0.05)  # logits of a trained head's size
    return head.to(DEVICE)


def step(head: AISFormer, features: Tensor, mixed: bool) -> tuple[Tensor, int]:
    """Predict, and in training mode differentiate. Returns the logits and the bytes kept for backward."""
    kept = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with (
        torch.set_grad_enabled(head.training),
        torch.autocast(DEVICE, enabled=mixed),
        torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
    ):
        logits = torch.stack(list(head(features).values()))
    if head.training:
        logits.mean().backward()
    return logits.detach(), sum(kept.values())


def measure(head: AISFormer, features: Tensor, mixed: bool) -> tuple[Tensor, int, float]:
    names = {"step": step, "given": (head, features, mixed)}
    clock = timer if DEVICE == "cuda" else time.process_time
    return *step(head, features, mixed), Timer("step(*given)", timer=clock, globals=names).timeit(
        REPEATS
    ).mean


def main() -> int:
    features = torch.randn(REGIONS, 256, 14, 14, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    passed = True
    print(f"{REGIONS} regions on {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'one CPU thread'}")
    for title, training, dropout in (
        ("prediction", False, 0.1),
        ("training, dropout 0.1", True, 0.1),
        ("training, no dropout", True, 0.0),
    ):
        expected, plain_bytes, plain_seconds = measure(build(False, dropout).train(training), features, False)
        for mixed in (False, True) if DEVICE == "cuda" else (False,):
            logits, kept, seconds = measure(build(True, dropout).train(training), features, mixed)
            line = f"{title}, fused, {'mixed' if mixed else 'fp32'}: {plain_seconds / seconds:.2f}× as fast"
            if training:
                line += f", keeps {kept / plain_bytes:.2f}× the memory"
                passed &= bool(dropout) or kept < plain_bytes
            if not (training and dropout):
                error = float((logits - expected).norm() / expected.norm())
                line += f", logits differ by {error:.0e} of their norm"
                passed &= error < (5e-2 if mixed else 1e-3)
            print(line)
    if DEVICE != "cuda":
        print("mixed precision is unmeasured: there is no GPU")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
