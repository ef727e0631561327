"""The state of an unfinished run, as safetensors."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from streamguard.errors import TrainingError
from streamguard.models.network import Network
from streamguard_training.console import console
from streamguard_training.fit.recipe import Recipe

FORMAT_VERSION = "1"
# These change nothing that is learnt, so a resumed run may choose them anew.
REPORTING = {"checkpoint_every", "validate_every", "validation_batches", "calibration_batches"}
AFTERWARDS = {"earlier_start", "keep_start", "average_with"}


class Checkpoint:
    """One file, replaced in a single step so that a kill leaves the old state or the new."""

    def __init__(
        self,
        path: Path,
        recipe: Recipe,
        clips: str,
        network: Network,
        optimisers: list[torch.optim.Optimizer],
    ) -> None:
        """`clips` is a digest of the data."""
        self._path = path
        self._clips = clips
        self._recipe = recipe
        self._network = network
        self._optimisers = optimisers

    def save(self, step: int) -> None:
        tensors = {
            f"network/{name}": value.contiguous()
            for name, value in self._network.state_dict().items()
        }
        for number, optimiser in enumerate(self._optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}.{index}/{name}": value for name, value in moments.items()}
        metadata = {"format": FORMAT_VERSION, "step": str(step), "clips": self._clips}
        partial = self._path.with_suffix(".part")
        save_file(tensors, partial, metadata | {"recipe": self._recipe.model_dump_json()})
        partial.replace(self._path)

    def restore(self) -> int:
        """Load the saved state, if there is one, and return the number of steps done."""
        if not self._path.exists():
            return 0
        try:
            with safe_open(self._path, "pt") as file:
                metadata = file.metadata() or {}
            self._check(metadata)
            groups: dict[str, dict[str, torch.Tensor]] = {}
            for key, value in load_file(self._path).items():
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = value
            self._network.load_state_dict(groups.pop("network"))
            for number, optimiser in enumerate(self._optimisers):
                indices = range(sum(len(group["params"]) for group in optimiser.param_groups))
                # A part that the network's variant does not use has no state.
                state = {n: groups[key] for n in indices if (key := f"{number}.{n}") in groups}
                optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
            return int(metadata["step"])
        except TrainingError:
            raise
        except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise TrainingError(
                f"{self._path} is damaged; restore it from a copy, or delete it to start again"
            ) from error

    def _check(self, metadata: dict[str, str]) -> None:
        if metadata["format"] != FORMAT_VERSION:
            raise TrainingError(
                f"{self._path} has format {metadata['format']}; upgrade streamguard"
            )
        recipe, step = self._recipe, int(metadata["step"])
        saved = Recipe.model_validate_json(metadata["recipe"])
        changed = (
            {key for key, value in recipe if dict(saved)[key] != value} - REPORTING - AFTERWARDS
        )
        if (fall := recipe.optimiser.fall_steps) and step + fall <= min(saved.steps, recipe.steps):
            changed.discard("steps")
        if changed:
            raise TrainingError(
                f"{self._path} was trained with another {', '.join(sorted(changed))}; "
                "give that file in place of the recipe to resume, or choose a new --out"
            )
        same_clips = metadata.get("clips", self._clips) == self._clips
        if step == recipe.steps and not same_clips:
            raise TrainingError(
                f"the run in {self._path.parent} has finished, on other clips, and would learn "
                "nothing from these; choose a new --out, and give its model with --from"
            )
        if not same_clips:
            console.print("warning: the clips have changed since this run was last saved")
