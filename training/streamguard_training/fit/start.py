"""The weights that a run begins with."""

import torch

from streamguard.errors import TrainingError
from streamguard.models.network import Network, head_names
from streamguard.models.store import read_model
from streamguard_training.fit.pretrained import load_whisper
from streamguard_training.fit.recipe import Recipe


def initial_network(recipe: Recipe) -> Network:
    torch.manual_seed(recipe.seed)
    network = recipe.network.build()
    if recipe.start_from:
        _take_over(network, recipe.start_from)
    elif recipe.pretrained:
        load_whisper(recipe.pretrained, network)
    elif network.abilities.borrows_encoder:
        raise TrainingError("an own encoder is taken from a model; name that model with --from")
    return network


def _take_over(network: Network, name: str) -> None:
    """Copy a model's weights. Only parts of the head may be new."""
    state = network.inherited_weights(read_model(name).network)
    misfit = TrainingError(f"the model {name} does not fit the recipe's network; choose another")
    try:
        missing = network.load_state_dict(state, strict=False).missing_keys
    except RuntimeError as error:
        raise misfit from error
    if not head_names(network).issuperset(missing):
        raise misfit
