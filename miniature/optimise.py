"""The optimiser loop behind the miniature's VAE and DiT."""

import logging
import time
from collections.abc import Callable

import torch


def _matrix(weight: torch.Tensor) -> torch.Tensor:
    """A 2-D view of a weight in any memory format, since Muon takes only matrices."""
    return weight.as_strided((len(weight), weight[0].numel()), (weight[0].numel(), 1))


def optimise(model: torch.nn.Module, loss: Callable[[int], torch.Tensor], minutes: float, rate: float) -> None:
    """Minimise `loss(step)` for `minutes` of CPU time: Muon on weight matrices, Adam on the rest."""
    named = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    weights = [p for name, p in named if name.endswith("weight") and p.ndim > 1]
    others = [p for name, p in named if not (name.endswith("weight") and p.ndim > 1)]
    matrices = [torch.nn.Parameter(_matrix(p.data)) for p in weights]
    optimisers = [
        torch.optim.Muon(matrices, lr=rate, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, lr=rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    start, step, recent = time.process_time(), 0, []
    while (done := (time.process_time() - start) / (60 * minutes)) < 1:
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(step)
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for matrix, weight in zip(matrices, weights, strict=True):
            matrix.grad = None if weight.grad is None else _matrix(weight.grad)
        step += 1
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / 30, 1, 1.5 * (1 - done))
            optimiser.step()
        recent.append(value.item())
        if step % 50 == 0:
            logging.info("step %d, %.0f%% done, loss %.4f", step, 100 * done, sum(recent) / len(recent))
            recent.clear()
