"""The training loop."""

import math
from pathlib import Path

import numpy as np
import torch
from rich.progress import track

from streamguard.errors import TrainingError
from streamguard.models.network import Network
from streamguard_training.batches import Batches
from streamguard_training.checkpoint import Checkpoint
from streamguard_training.console import console
from streamguard_training.recipe import Recipe
from streamguard_training.trials import run_trials

GRADIENT_LIMIT = 1.0
SEED_STRIDE = 1_000_003  # every step has its own seed, so that a resumed run repeats no dropout


def fit(
    recipe: Recipe,
    training: Batches,
    validation: Batches,
    checkpoint_path: Path,
    device: torch.device,
    workers: int = 0,
) -> Network:
    """Train to the recipe's last step, going on from the checkpoint if there is one."""
    torch.manual_seed(recipe.seed)
    network = recipe.network.build().to(device)
    optimisers = recipe.optimiser.build(network)
    checkpoint = Checkpoint(checkpoint_path, recipe, network, optimisers)
    if done := checkpoint.restore():
        console.print(f"Resuming after step {done}")
    elif recipe.pretrained:
        recipe.pretrained.load_into(network)

    steps = range(done + 1, recipe.steps + 1)
    loader = torch.utils.data.DataLoader(training, None, sampler=steps, num_workers=workers)
    losses = []
    for step, batch in zip(steps, track(loader, "Training", console=console), strict=False):
        torch.manual_seed(recipe.seed * SEED_STRIDE + step)
        loss = recipe.loss(batch.logits(network.train()), batch.labels.to(device))
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise TrainingError(f"the loss is {losses[-1]} at step {step}; lower the learning rate")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_LIMIT)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_rate"] * recipe.optimiser.schedule(step / recipe.steps)
            optimiser.step()
        network.zero_grad()
        if step % recipe.checkpoint_every == 0 or step == recipe.steps:
            checkpoint.save(step)
            console.print(f"step {step}/{recipe.steps}: loss {np.mean(losses):.4f}")
            losses.clear()
        if step % recipe.validate_every == 0 or step == recipe.steps:
            eer = run_trials(network, (validation[n] for n in range(recipe.validation_batches))).eer
            console.print(f"step {step}/{recipe.steps}: EER {eer:.1f} % on held-out crops")
    return network.eval()
