"""Train DiffSim weights for the miniature, with the loop that users run."""

import logging
from collections.abc import Sequence

from comfy.model_patcher import ModelPatcher

from yose.dit.diffsim import DiffSim
from yose.host.training.frozen import frozen
from yose.training.loop import Example, Trainer, TrainingSettings

BATCH = 8


def fit(
    model: ModelPatcher, diffsim: DiffSim, examples: Sequence[Example], steps: int, rate: float, seed: int = 0
) -> TrainingSettings:
    settings = TrainingSettings(steps, BATCH, rate, seed, micro_batch=BATCH)
    with frozen(model, None) as velocity:
        trainer = Trainer(velocity, diffsim.to(model.load_device), settings, model.model.get_dtype_inference())
        for step, _ in enumerate(trainer.steps(examples), 1):
            if step % 50 == 0:
                logging.info("step %d, loss %.4f", step, sum(trainer.losses[-50:]) / 50)
    return settings
