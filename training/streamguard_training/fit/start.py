"""The weights that a run begins with."""

import torch

from streamguard.errors import TrainingError
from streamguard.models.architectures.fusion import Fusion
from streamguard.models.network import Network
from streamguard.models.parts.backend import BackEnd
from streamguard.models.parts.encoders import OwnEncoder
from streamguard.models.store import read_model
from streamguard_training.fit.recipe import Recipe


def initial_network(recipe: Recipe) -> Network:
    torch.manual_seed(recipe.seed)
    network = recipe.network.build()
    if recipe.start_from:
        _take_over(network, recipe.start_from)
    elif recipe.pretrained:
        recipe.pretrained.load_into(network)
    elif isinstance(network, BackEnd) and isinstance(network.encoder, OwnEncoder):
        raise TrainingError("an own encoder is taken from a model; name that model with --from")
    return network


def _take_over(network: Network, name: str) -> None:
    """Copy a model's weights. Only parts of the head may be new."""
    source, prefix = read_model(name).network, ""
    if isinstance(network, BackEnd) and not isinstance(source, BackEnd):
        prefix = "encoder." if isinstance(source, Fusion) else "encoder.members.0."
    state = {prefix + key: value for key, value in source.state_dict().items()}
    misfit = TrainingError(f"the model {name} does not fit the recipe's network; choose another")
    try:
        missing = network.load_state_dict(state, strict=False).missing_keys
    except RuntimeError as error:
        raise misfit from error
    if not all(map(network.in_head, missing)):
        raise misfit
