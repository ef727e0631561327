"""A network in two parts: an encoder, which is usually frozen, and a back end that judges."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from streamguard.audio.timing import WINDOW_BLOCKS
from streamguard.features.kinds import Feature
from streamguard.models.network import Abilities, Backbone, Inputs, Network, Output, repeated
from streamguard.models.parts.encoders import EncoderSettings


class BackEnd(Network):
    """A block's row is the values of `side`, if any, and then the digest of its hidden states."""

    def __init__(
        self, encoder: EncoderSettings, side: Feature | None = None, width: int = 0
    ) -> None:
        super().__init__()
        self.encoder = encoder.build()
        self._side, self.side_width = side, width
        self.features = (*self.encoder.features, *([side] if side else []))

    def declare(self, digest_width: int, cheap: bool, replay: bool = False) -> None:
        """`cheap` says that `judge` is little work."""
        encoder = self.encoder
        self.row_width = self.side_width + (encoder.window_input_width or digest_width)
        self.abilities = Abilities(
            scores_single_blocks=cheap and not encoder.window_input_width,
            detects_replay=replay,
            has_frozen_encoder=not any(weight.requires_grad for weight in encoder.parameters()),
            borrows_encoder=encoder.is_borrowed,
        )

    @abstractmethod
    def digest(self, states: Tensor) -> Tensor:
        """What the back end needs of (blocks, layers, tokens, width). It has no parameters."""

    @abstractmethod
    def judge(self, rows: Tensor, windows: Tensor) -> Output: ...

    def encode(self, inputs: Inputs) -> Tensor:
        if self.encoder.window_input_width:
            rows = inputs[self.encoder.features[0]].flatten(1)
        else:
            rows = self.digest(self.encoder(inputs)).flatten(1)
        return torch.cat([inputs[self._side], rows], dim=1) if self._side else rows

    def classify(self, encoded: Tensor, windows: Tensor) -> Output:
        return self.judge(*self.in_context(encoded, windows))

    def in_context(self, encoded: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `judge`. An encoder of whole windows does its work only now."""
        if not self.encoder.window_input_width:
            return encoded, windows
        rows = encoded[repeated(windows)]
        raw = rows[..., self.side_width :].flatten(1)
        states = self.encoder(Inputs({self.encoder.features[0]: raw}))
        blocks = states.unflatten(2, (WINDOW_BLOCKS, -1)).transpose(1, 2).flatten(0, 1)
        side = rows[..., : self.side_width].flatten(0, 1)
        table = torch.arange(len(blocks), device=windows.device).view(-1, WINDOW_BLOCKS)
        return torch.cat([side, self.digest(blocks).flatten(1)], dim=1), table

    def frozen_rows(self, inputs: Inputs, windows: Tensor) -> tuple[Tensor, Tensor]:
        return self.in_context(self.encode(inputs), windows)

    def heads(self) -> list[nn.Module]:
        return [part for part in self.children() if part is not self.encoder]

    def frame_layers(self) -> list[nn.Module]:
        return self.encoder.frame_layers()

    def backbones(self) -> list[Backbone]:
        return self.encoder.backbones()

    def inherited_weights(self, source: Network) -> dict[str, Tensor]:
        if isinstance(source, type(self)):
            return source.state_dict()
        return nn.ModuleList(source.backbones()).state_dict(prefix="encoder.members.")
