"""All that the engine, the trainer and `explain` know of a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.features.blocks import Block
from streamguard.features.kinds import Feature

GENUINE, SPOOF = 0, 1  # the order of every network's two logits
NO_BLOCK = UNKNOWN = -1
# What a voice can have come through, in the order of Output.line.
LINES = ("clear", "compressed", "noisy", "telephone", "mobile")


class Inputs(dict[Feature, Tensor]):
    """Each feature's values, with a row for every block."""

    def __init__(self, values: Mapping[Feature, Tensor]) -> None:
        super().__init__(values)
        self.shared_states: dict[int, list[Tensor]] = {}

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Inputs:
        columns = zip(*(block.features.values() for block in blocks), strict=True)
        stacked = (torch.from_numpy(np.stack(column)) for column in columns)
        return cls(dict(zip(blocks[0].features, stacked, strict=True)))

    def to(self, device: torch.device) -> Inputs:
        return Inputs({feature: values.to(device) for feature, values in self.items()})


class Output(NamedTuple):
    """A row for each window."""

    logits: Tensor
    replay: Tensor | None = None  # the logit of having come from a loudspeaker
    outlier: Tensor | None = None  # how unlike genuine speech the window is
    auxiliary: tuple[Tensor, ...] = ()  # for the network's own losses
    terms: Tensor | None = None  # that calibration weighs, if the spoof logit is a sum of several
    line: Tensor | None = None  # a logit for each of LINES

    @property
    def spoof(self) -> Tensor:
        return self.logits[:, SPOOF] - self.logits[:, GENUINE]


class Targets(NamedTuple):
    """What a network should say of each window."""

    labels: Tensor
    playback: Tensor  # the loudspeaker's grade; UNKNOWN if there was none
    generators: Tensor  # one of the commonest, or UNKNOWN
    lines: Tensor


class Probe(NamedTuple):
    """One window's attention, and how its logit moves when each part is taken away."""

    logit: float
    changes: dict[str, np.ndarray]  # without each block, or each of the network's `parts`
    attention: np.ndarray | None  # on each block, or from each cue to each layer
    token_z_scores: np.ndarray | None = None


@dataclass(frozen=True, slots=True)
class Abilities:
    scores_single_blocks: bool  # cheaply enough to do it for each block, which sharpens segments
    detects_replay: bool = False
    has_frozen_encoder: bool = False  # so that training can keep `frozen_rows`
    borrows_encoder: bool = False  # from another model, which training must start from


class Backbone(nn.Module):
    """Layers of which a fusion may hold several copies, and should run only one."""

    features: tuple[Feature, ...]
    shared_as: int | None = None  # the same number for all the copies

    @abstractmethod
    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        """(blocks, tokens, width) before the first layer and after each."""

    def states(self, inputs: Inputs) -> list[Tensor]:
        if self.shared_as is None:
            return self.hidden_states(inputs)
        if self.shared_as not in inputs.shared_states:
            inputs.shared_states[self.shared_as] = self.hidden_states(inputs)
        return inputs.shared_states[self.shared_as]


class Network(nn.Module, ABC):
    """Two stages, so that the work on a block is not repeated for each window that holds it."""

    features: tuple[Feature, ...]
    abilities: Abilities
    row_width: int  # of `encode`
    eight_bit = False  # whether the weights of `frame_layers` have been rounded to 8 bits

    @abstractmethod
    def encode(self, inputs: Inputs) -> Tensor:
        """A flat row for each block, which depends on no other block."""

    @abstractmethod
    def classify(self, encoded: Tensor, windows: Tensor) -> Output:
        """Each row of `windows` lists encoded blocks, then NO_BLOCK."""

    @abstractmethod
    def heads(self) -> list[nn.Module]:
        """The parts above the encoder. They learn at their own rate, and may start untrained."""

    def forward(self, inputs: Inputs | Tensor, windows: Tensor) -> Output:
        """From features, or from `frozen_rows`."""
        if isinstance(inputs, Inputs):
            return self.classify(self.encode(inputs), windows)
        return self.judge(inputs, windows)

    def frame_layers(self) -> list[nn.Module]:
        """The parts that work on every frame, and so are worth running in 8 bits."""
        return []

    def backbones(self) -> list[Backbone]:
        return []

    def frozen_rows(self, inputs: Inputs, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `judge`: all that a frozen encoder adds to these windows."""
        return self.encode(inputs), windows

    def judge(self, rows: Tensor, windows: Tensor) -> Output:
        return self.classify(rows, windows)

    def inherited_weights(self, source: Network) -> dict[str, Tensor]:
        """Under this network's names, what it can take from another to start training."""
        return source.state_dict()

    def own_losses(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        """Further terms of the objective. A recipe weighs NAME by `loss.NAME_weight`, else by 1."""
        return {}

    def parts(self) -> dict[str, list[str]]:
        """The names of what `probe` takes away, unless that is blocks."""
        return {}

    def probe(self, encoded: Tensor) -> Probe:
        """Of the window that these blocks make."""
        places = range(len(encoded))
        without = [[other for other in places if other != place] or [place] for place in places]
        logits = self.classify(encoded, window_table([places, *without])).spoof.numpy()
        changes = {"blocks": logits[1:] - logits[0]}
        return Probe(float(logits[0]), changes, self.attention_on_blocks(encoded))

    def attention_on_blocks(self, encoded: Tensor) -> np.ndarray | None:
        return None


def head_names(network: Network) -> set[str]:
    """The keys of the heads' weights and statistics."""
    heads = set(network.heads())
    named = ((name, module) for name, module in network.named_modules() if module in heads)
    return {f"{name}.{key}" for name, module in named for key in module.state_dict()}


def window_table(windows: Sequence[Iterable[int]]) -> Tensor:
    """Lists of block numbers as the table that `classify` takes."""
    rows = [list(window) for window in windows]
    longest = max(map(len, rows))
    return torch.from_numpy(np.array([row + [NO_BLOCK] * (longest - len(row)) for row in rows]))


def repeated(windows: Tensor, length: int = WINDOW_BLOCKS) -> Tensor:
    """The table with each window's blocks repeated to fill `length` places."""
    counts = (windows != NO_BLOCK).sum(dim=1, keepdim=True)
    return windows.gather(1, torch.arange(length, device=windows.device) % counts)
