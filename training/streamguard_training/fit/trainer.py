"""The training loop."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
from streamguard_training.fit.batches.trials import run_trials
from streamguard_training.fit.checkpoint import Checkpoint
from streamguard_training.fit.recipe import Recipe
from streamguard_training.fit.workers import Team

GRADIENT_LIMIT = 1.0
SEED_STRIDE = 1_000_003  # every batch has its own seed, so that a resumed run repeats no dropout

Source = torch.utils.data.Dataset[Batch]


def fit(
    recipe: Recipe,
    network: Network,
    training: Source,
    validation: Source,
    checkpoint_path: Path,
    team: Team,
    teacher: Model | None = None,
    workers: int = 0,
) -> None:
    """Train to the recipe's last step, going on from the checkpoint if there is one."""
    optimisers = recipe.optimiser.build(network)
    checkpoint = Checkpoint(checkpoint_path, recipe, network, optimisers)
    if done := checkpoint.restore():
        console.print(f"Resuming after step {done}")
    if not team.check_same_step(done):
        raise TrainingError("the machines have different checkpoints; give them one shared --out")
    teach = _teaching(teacher, team.device) if teacher else lambda batch: None

    steps = range(done + 1, recipe.steps + 1)
    numbers = [(step - 1) * team.size + team.rank + 1 for step in steps]
    loader = torch.utils.data.DataLoader(
        training, None, sampler=numbers, num_workers=workers, collate_fn=_as_it_is
    )
    shown = track(loader, "Training", console=console, disable=not team.leads)
    losses = []
    for step, number, batch in zip(steps, numbers, shown, strict=False):
        torch.manual_seed(recipe.seed * SEED_STRIDE + number)
        batch = batch.to(team.device)
        with torch.autocast(team.device.type, torch.bfloat16, recipe.precision == "bf16"):
            opinion = batch.opinion(network.train())
        loss = recipe.loss(opinion, batch.targets, teach(batch))
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise TrainingError(f"the loss is {losses[-1]} at step {step}; lower the learning rate")
        loss.backward()
        team.average_gradients(network)
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_LIMIT)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_rate"] * recipe.optimiser.schedule(step / recipe.steps)
            optimiser.step()
        network.zero_grad()
        if team.leads and (step % recipe.checkpoint_every == 0 or step == recipe.steps):
            checkpoint.save(step)
            console.print(f"step {step}/{recipe.steps}: loss {np.mean(losses):.4f}")
            losses.clear()
        if team.leads and (step % recipe.validate_every == 0 or step == recipe.steps):
            held_out = (validation[n] for n in range(recipe.validation_batches))
            eer = run_trials(network, held_out, team.device).eer
            console.print(f"step {step}/{recipe.steps}: EER {eer:.1f} % on held-out crops")


def _teaching(teacher: Model, device: torch.device) -> Callable[[Batch], torch.Tensor]:
    network, calibration = prepare(teacher.network, device), teacher.header.calibration

    @torch.no_grad()
    def scores(batch: Batch) -> torch.Tensor:
        speech_s = (batch.windows != NO_BLOCK).sum(dim=1).cpu().numpy() * BLOCK_S
        logits = batch.opinion(network).spoof.cpu().numpy()
        return torch.tensor(calibration.score(logits, speech_s), dtype=torch.float32, device=device)

    return scores


def _as_it_is(batch: Any) -> Any:
    return batch
