"""The training loop."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from streamguard.audio.timing import BLOCK_S
from streamguard.errors import TrainingError
from streamguard.models.inference import prepare
from streamguard.models.network import NO_BLOCK, Network
from streamguard.models.store import Model
from streamguard_training.console import console
from streamguard_training.fit.batches.assembly import Batch
from streamguard_training.fit.batches.loading import loaded
from streamguard_training.fit.batches.trials import run_trials
from streamguard_training.fit.blending import keep_for_blending
from streamguard_training.fit.checkpoint import Checkpoint
from streamguard_training.fit.recipe import Recipe
from streamguard_training.fit.replicas import Replica

GRADIENT_LIMIT = 1.0
SEED_STRIDE = 1_000_003  # every batch has its own seed, so that a resumed run repeats no dropout

Source = torch.utils.data.Dataset[Batch]


def fit(
    recipe: Recipe,
    network: Network,
    training: Source,
    validation: Source,
    checkpoint_path: Path,
    clips_digest: str,
    replica: Replica,
    teacher: Model | None = None,
    workers: int = 0,
) -> None:
    """Train to the recipe's last step, going on from the checkpoint if there is one."""
    optimisers = recipe.optimiser.build(network)
    checkpoint = Checkpoint(checkpoint_path, recipe, clips_digest, network, optimisers)
    if done := checkpoint.restore():
        finished = "; the run has finished, and is only calibrated again" * (done == recipe.steps)
        console.print(f"Resuming after step {done}{finished}")
    if not replica.check_same_step(done):
        raise TrainingError("the machines have different checkpoints; give them one shared --out")
    teach = _teaching(teacher, replica.device) if teacher else lambda batch: None

    steps = range(done + 1, recipe.steps + 1)
    numbers = [(step - 1) * replica.size + replica.rank + 1 for step in steps]
    loader = loaded(training, numbers, workers)
    shown = track(loader, "Training", console=console, disable=not replica.leads)
    learner, losses = replica.synchronised(network), []
    for step, number, batch in zip(steps, numbers, shown, strict=False):
        torch.manual_seed(recipe.seed * SEED_STRIDE + number)
        batch = batch.to(replica.device)
        with torch.autocast(replica.device.type, torch.bfloat16, recipe.precision == "bf16"):
            output = batch.output(learner.train())
        loss = recipe.loss(network, output, batch.targets, teach(batch))
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise TrainingError(f"the loss is {losses[-1]} at step {step}; lower the learning rate")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_LIMIT)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_rate"] * recipe.optimiser.schedule(step, recipe.steps)
            optimiser.step()
        network.zero_grad()
        if replica.leads and step in recipe.average_with:
            keep_for_blending(network, checkpoint_path.parent, step)
        if replica.leads and (step % recipe.checkpoint_every == 0 or step == recipe.steps):
            checkpoint.save(step)
            console.print(f"step {step}/{recipe.steps}: loss {np.mean(losses):.4f}")
            losses.clear()
        if replica.leads and (step % recipe.validate_every == 0 or step == recipe.steps):
            held_out = (validation[n] for n in range(recipe.validation_batches))
            eer = run_trials(network, held_out, replica.device).eer
            console.print(f"step {step}/{recipe.steps}: EER {eer:.1f} % on held-out crops")


def _teaching(teacher: Model, device: torch.device) -> Callable[[Batch], torch.Tensor]:
    network, calibration = prepare(teacher.network, device), teacher.header.calibration

    @torch.no_grad()
    def scores(batch: Batch) -> torch.Tensor:
        speech_s = (batch.windows != NO_BLOCK).sum(dim=1).cpu().numpy() * BLOCK_S
        logits = batch.output(network).spoof.cpu().numpy()
        return torch.tensor(calibration.score(logits, speech_s), dtype=torch.float32, device=device)

    return scores
