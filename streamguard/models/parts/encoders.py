"""What MOSAIC and SpAArSIST listen through: a published speech encoder, or one of our own."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from streamguard.audio.timing import BLOCK_SAMPLES, WINDOW_BLOCKS
from streamguard.errors import ModelError
from streamguard.features.kinds import BLOCK_FRAMES, Feature, Waveform
from streamguard.models.architectures.blockwise import (
    WHISPER_MEL,
    BlockwiseSettings,
    on_whisper_scale,
)
from streamguard.models.architectures.coherence import CoherenceSettings
from streamguard.models.architectures.wav2vec import Wav2vecSettings
from streamguard.models.network import Backbone, Inputs
from streamguard.models.parts.pooled import BLOCK_TOKENS
from streamguard.settings import Settings

WAVEFORM_MODELS = ("wavlm", "wav2vec2", "hubert")
OVERHANG = 80  # samples by which their convolutions reach past a whole number of tokens

Member = Annotated[
    BlockwiseSettings | CoherenceSettings | Wav2vecSettings, Field(discriminator="architecture")
]


class Encoder(nn.Module):
    features: tuple[Feature, ...]
    width: int
    layer_names: list[str]
    window_input_width = 0  # for each block, if its input is a window's blocks joined end to end
    is_borrowed = False  # from one of our models

    @abstractmethod
    def forward(self, inputs: Inputs) -> Tensor:
        """(blocks, layers, tokens, width)"""

    @abstractmethod
    def backbones(self) -> list[Backbone]: ...

    def frame_layers(self) -> list[nn.Module]:
        return []


class OwnEncoderSettings(Settings):
    """Some of our networks, frozen. Each gives its top `layers` hidden states."""

    source: Literal["own"] = "own"
    members: tuple[Member, ...] = Field(min_length=1)
    layers: int = Field(default=1, ge=1)

    def build(self) -> OwnEncoder:
        return OwnEncoder(self)


class OwnEncoder(Encoder):
    is_borrowed = True

    def __init__(self, settings: OwnEncoderSettings) -> None:
        super().__init__()
        self._members = [member.build() for member in settings.members]
        self.members = nn.ModuleList(self._members).requires_grad_(False).eval()
        self.features = tuple({f: None for member in self._members for f in member.features})
        self.width = sum(member.width for member in self._members)
        self._depth = settings.layers
        self.layer_names = [
            f"{member.architecture} {number}"
            for member in settings.members
            for number in range(member.layers + 1)[-self._depth :]
        ]

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def backbones(self) -> list[Backbone]:
        return [*self._members]

    def frame_layers(self) -> list[nn.Module]:
        return [layer for member in self._members for layer in member.frame_layers()]

    def forward(self, inputs: Inputs) -> Tensor:
        """Each member has its own part of the width, and zeros in the others' parts."""
        layers, start = [], 0
        for member in self._members:
            margins = (start, self.width - (start := start + member.width))
            layers += [functional.pad(s, margins) for s in member.states(inputs)[-self._depth :]]
        return torch.stack(layers, dim=1)


class HubEncoderSettings(Settings):
    """WavLM, wav2vec2, XLS-R, HuBERT or Whisper, by Hugging Face name or local folder."""

    source: Literal["hub"] = "hub"
    name: str
    revision: str = "main"
    layers: tuple[int, int]  # the first and the last; 0 is the input of the Transformer
    context: Literal["block", "window"] = "block"  # a window is eight times the work
    tuned_layers: int = Field(default=0, ge=0)  # from the top; only these are stored with a model

    @model_validator(mode="after")
    def _check_layers(self) -> Self:
        first, last = self.layers
        if not (0 <= first <= last and max(self.tuned_layers, 1) <= last):
            raise ValueError("layers must be [first, last], with last at least 1 and tuned_layers")
        return self

    def build(self) -> HubEncoder:
        return HubEncoder(self)


class HubEncoder(Encoder, Backbone):
    def __init__(self, settings: HubEncoderSettings) -> None:
        super().__init__()
        self._first, last = settings.layers
        whole_windows = settings.context == "window"
        self.layer_names = [str(number) for number in range(self._first, last + 1)]
        whole = _fetch(settings)
        config, stack = whole.config, whole.encoder
        self._is_whisper = config.model_type == "whisper"
        if last > len(stack.layers):
            raise ModelError(f"{settings.name} has {len(stack.layers)} layers, not {last}")
        normalises_last = self._is_whisper or config.do_stable_layer_norm
        if last < len(stack.layers) and normalises_last:
            stack.layer_norm = nn.Identity()
        stack.layers = stack.layers[:last]
        self.width = config.hidden_size
        self.features, input_width = (Waveform(),), BLOCK_SAMPLES
        if self._is_whisper:
            self.features = (WHISPER_MEL.model_copy(update={"bands": config.num_mel_bins}),)
            input_width = BLOCK_FRAMES * config.num_mel_bins
            tokens = BLOCK_TOKENS * (WINDOW_BLOCKS if whole_windows else 1)
            stack.config.max_source_positions = tokens
            stack.embed_positions = nn.Embedding.from_pretrained(
                stack.embed_positions.weight[:tokens]
            )
        self.window_input_width = input_width * whole_windows
        self.model = (stack if self._is_whisper else whole).requires_grad_(False).eval()
        self._tuned = list(stack.layers[last - settings.tuned_layers :])
        for layer in self._tuned:
            layer.requires_grad_(True)
        if self._tuned:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        nn.Module.register_state_dict_post_hook(self, _omit_published)
        nn.Module.register_load_state_dict_pre_hook(self, _supply_published)

    def train(self, mode: bool = True) -> Self:
        """The rest stays as it is in use, without masking or dropped layers."""
        for layer in self._tuned:
            layer.train(mode)
        return self

    def forward(self, inputs: Inputs) -> Tensor:
        return torch.stack(self.states(inputs)[self._first :], dim=1)

    def backbones(self) -> list[Backbone]:
        return [self]

    def hidden_states(self, inputs: Inputs) -> list[Tensor]:
        values = inputs[self.features[0]]
        if self._is_whisper:
            mel = values.reshape(len(values), -1, self.model.config.num_mel_bins)
            values = on_whisper_scale(mel, WHISPER_MEL.range_db).mT
        else:
            values = functional.layer_norm(values, values.shape[1:], eps=1e-12)
            values = functional.pad(values, (0, OVERHANG))
        return list(self.model(values, output_hidden_states=True).hidden_states)


EncoderSettings = Annotated[OwnEncoderSettings | HubEncoderSettings, Field(discriminator="source")]


def _fetch(settings: HubEncoderSettings) -> Any:
    from transformers import AutoConfig, AutoModel  # takes seconds

    try:
        config = AutoConfig.from_pretrained(settings.name, revision=settings.revision)
        if config.model_type in (*WAVEFORM_MODELS, "whisper"):
            return AutoModel.from_pretrained(
                settings.name, revision=settings.revision, dtype=torch.float32
            )
    except (OSError, ValueError) as error:
        raise ModelError(
            f"cannot get the encoder {settings.name!r}; check its name and your connection"
        ) from error
    raise ModelError(
        f"{settings.name} is a {config.model_type}; use {', '.join(WAVEFORM_MODELS)} or whisper"
    )


def _omit_published(encoder: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, weight in encoder.named_parameters():
        if not weight.requires_grad:
            del state[prefix + name]


def _supply_published(encoder: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, weight in encoder.named_parameters():
        state.setdefault(prefix + name, weight)
