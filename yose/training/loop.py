"""The one training loop for DiffSim: in a node, from the command line, and across processes."""

import contextlib
import dataclasses
import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as distributed
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ..dit.bvi import Selection, select
from ..dit.diffsim import DiffSim
from ..dit.fold import Fold
from ..dit.sparse import ContextSource
from ..files import read_tensors, write_tensors
from ..masks.embedding import selected_latents

# The frozen model: (noisy latent, sigma, condition, selection, source) -> velocity.
Velocity = Callable[[Tensor, Tensor, Tensor, Selection, ContextSource], Tensor]


class Example(NamedTuple):
    """One masked stretch of a clip, encoded once. Latents are normalised."""

    clean: Tensor  # [16, t, 2h, 2w]
    condition: Tensor  # [C, t, 2h, 2w], in the family's layout
    core: Tensor  # [t, h, w]


class Sample(NamedTuple):
    """An example with its noise."""

    clean: Tensor
    condition: Tensor
    core: Tensor
    noise: Tensor
    sigma: Tensor


@dataclass(frozen=True)
class TrainingSettings:
    """The defaults are the paper's."""

    steps: int = 2000
    batch: int = 32  # over all processes
    rate: float = 5e-5
    seed: int = 0
    micro_batch: int = 4  # samples in memory at once; it does not change the result


def draw(examples: Sequence[Example], key: str, shift: float) -> Sample:
    """A sample that depends on `key` alone, so that any process, before or after a restart, draws the same."""
    rng = random.Random(key)
    example, odds = rng.choice(examples), shift * math.exp(rng.gauss(0, 1))  # sigma is logit-normal
    noise = torch.randn(example.clean.shape, generator=torch.Generator().manual_seed(rng.getrandbits(63)))
    return Sample(*example, noise, torch.tensor(odds / (1 + odds)))


def collate(samples: Sequence[Sample], device: torch.device) -> Sample:
    """Stack a batch on the device. Its core stays on the CPU, where it is indexed."""
    clean, condition, core, noise, sigma = (torch.stack(field) for field in zip(*samples, strict=True))
    return Sample(clean.to(device), condition.to(device), core, noise.to(device), sigma.to(device))


def noisy(batch: Sample) -> Tensor:
    return batch.clean.lerp(batch.noise, batch.sigma.view(-1, 1, 1, 1, 1))


def flow_loss(velocity: Tensor, batch: Sample) -> Tensor:
    """Per sample [B]: the squared error to `noise - clean` over its selected latents, divided by their count."""
    selected = selected_latents(batch.core).to(velocity.device)
    error = (velocity.float() - (batch.noise - batch.clean)).square().mean(1)
    return error.where(selected, 0).sum((1, 2, 3)) / selected.sum((1, 2, 3)).clamp_min(1)


class Objective(torch.nn.Module):
    """A batch's losses. DiffSim's parameters are its only ones."""

    def __init__(self, velocity: Velocity, diffsim: DiffSim) -> None:
        super().__init__()
        self.velocity, self.diffsim = velocity, diffsim

    def forward(self, samples: Sequence[Sample]) -> Tensor:
        terms = self.diffsim.terms()
        batch = collate(samples, terms.a.device)
        selection = select(batch.core, terms.a.device)
        selection = dataclasses.replace(selection, all_core=False)  # every parameter must join the graph
        return flow_loss(self.velocity(noisy(batch), batch.sigma, batch.condition, selection, Fold(terms)), batch)


class Trainer:
    """AdamW on `diffsim`, in float32, through a frozen model that computes in `dtype`."""

    def __init__(self, velocity: Velocity, diffsim: DiffSim, settings: TrainingSettings, dtype: torch.dtype) -> None:
        self.diffsim, self.settings = diffsim, settings
        self.losses: list[float] = []  # one per finished step
        self.device = next(diffsim.parameters()).device
        self.rank, self.world = world()
        if settings.batch < self.world:
            raise ValueError(f"A batch of {settings.batch} cannot be shared among {self.world} processes.")
        objective = Objective(velocity, diffsim)
        self.objective: Any = DistributedDataParallel(objective) if self.world > 1 else objective
        self.optimiser = torch.optim.AdamW([p for p in diffsim.parameters() if p.requires_grad], settings.rate)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=dtype == torch.float16)

    def steps(self, examples: Sequence[Example], check: Callable[[], None] = lambda: None) -> Iterator[float]:
        """Run the remaining steps, giving each one's loss. `check` comes before each micro-batch, and may raise."""
        settings = self.settings
        for step in range(len(self.losses), settings.steps):
            slots, total = range(self.rank, settings.batch, self.world), torch.zeros((), device=self.device)
            self.optimiser.zero_grad()
            for first in range(0, len(slots), settings.micro_batch):
                check()
                keys = [f"{settings.seed} {step} {slot}" for slot in slots[first : first + settings.micro_batch]]
                waits = self.world > 1 and first + settings.micro_batch < len(slots)
                with self.objective.no_sync() if waits else contextlib.nullcontext():
                    loss = (
                        self.objective([draw(examples, key, self.diffsim.shift) for key in keys]).sum() / settings.batch
                    )
                    self.scaler.scale(loss * self.world).backward()  # the processes' gradients are averaged
                total += loss.detach()
            if self.world > 1:
                distributed.all_reduce(total)
            if not total.isfinite():
                raise RuntimeError(f"The loss is not finite at step {step + 1}. Lower the learning rate, or use bf16.")
            self.scaler.step(self.optimiser)
            self.scaler.update()
            self.losses.append(float(total))
            yield self.losses[-1]

    def save(self, path: Path, identity: str) -> None:
        """Write all that an exact resume needs. `identity` describes the model and data."""
        tensors = {f"weights.{name}": value for name, value in self.diffsim.state_dict().items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in state.items()}
        about = {"run": self._describe(identity), "losses": self.losses, "scaler": self.scaler.state_dict()}
        write_tensors(path, tensors, {"yose_checkpoint": json.dumps(about)})

    def resume(self, path: Path, identity: str) -> None:
        tensors, metadata = read_tensors(path, "a training checkpoint")
        about = json.loads(metadata.get("yose_checkpoint", "{}"))
        if about.get("run") != self._describe(identity):
            raise ValueError(
                f"{path.name} is from another run: {about.get('run')}. This is {self._describe(identity)}."
            )
        state = self.optimiser.state_dict()
        for key, value in tensors.items():
            if key.startswith("optimiser."):
                _, index, name = key.split(".")
                state["state"].setdefault(int(index), {})[name] = value.clone()
        self.diffsim.load_state_dict({name: tensors[f"weights.{name}"] for name in self.diffsim.state_dict()})
        self.optimiser.load_state_dict(state)
        self.scaler.load_state_dict(about["scaler"])
        self.losses = about["losses"]

    def _describe(self, identity: str) -> str:
        settings, diffsim = self.settings, self.diffsim
        model = dataclasses.astuple(diffsim.architecture)
        return f"{diffsim.form} form for {model}, batch {settings.batch}, rate {settings.rate}, {identity}"


def world() -> tuple[int, int]:
    """This process's rank, and how many processes there are."""
    joined = distributed.is_available() and distributed.is_initialized()  # some builds of torch have no distributed
    return (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
