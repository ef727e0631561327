"""MOSAIC (Won, 2026): six groups of handcrafted cues ask an encoder's layers what they hold."""

from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from streamguard.features.cues import BLOCK_VALUES, GROUPS, Cues, joined_moments, window_cues
from streamguard.models.architecture import Architecture
from streamguard.models.network import (
    GENUINE,
    NO_BLOCK,
    UNKNOWN,
    Output,
    Probe,
    Targets,
    window_table,
)
from streamguard.models.parts.backend import BackEnd
from streamguard.models.parts.encoders import EncoderSettings
from streamguard.models.parts.layers import classifier, mean_or_zero

QUERY_WIDTH, KEY_WIDTH, HEADS = 128, 512, 4
LATENT_WIDTH = 32
GENERATOR_CLASSES, PLAYBACK_CLASSES = 6, 3


class MosaicSettings(Architecture):
    architecture: Literal["mosaic"] = "mosaic"
    encoder: EncoderSettings
    variant: Literal[
        "six_tokens", "single_query", "concatenation", "encoder_only", "handcrafted_only"
    ] = "six_tokens"
    dropout: float = Field(default=0.3, ge=0, lt=1)
    replay: bool = False

    def build(self) -> Mosaic:
        return Mosaic(self)


class Tokens(NamedTuple):
    queries: Tensor  # (windows, groups, QUERY_WIDTH)
    layers: Tensor  # (windows, layers, KEY_WIDTH)


class Mosaic(BackEnd):
    def __init__(self, settings: MosaicSettings) -> None:
        super().__init__(settings.encoder, Cues(), BLOCK_VALUES)
        self.variant = variant = settings.variant
        self.groups = {"all cues": sum(GROUPS.values())} if variant == "single_query" else GROUPS
        moments = 2 * self.encoder.width
        self.declare(len(self.encoder.layer_names) * moments, cheap=True, replay=settings.replay)
        self.cue_scale = nn.BatchNorm1d(sum(GROUPS.values()), affine=False)
        self.layer_scale = nn.BatchNorm1d(len(self.encoder.layer_names) * moments, affine=False)
        self.norm_scale = nn.BatchNorm1d(len(self.groups), affine=False)
        self.queries = nn.ModuleList(
            nn.Sequential(nn.Linear(size, QUERY_WIDTH), nn.LayerNorm(QUERY_WIDTH), nn.GELU())
            for size in self.groups.values()
        )
        self.projection = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(moments, KEY_WIDTH))
        self.attention = CrossAttention() if variant in ("six_tokens", "single_query") else None
        width = QUERY_WIDTH + KEY_WIDTH
        self.head = classifier(width, settings.dropout)
        self.replay_head = classifier(width, settings.dropout, 1) if settings.replay else None
        self.autoencoder = Autoencoder(width)
        self.generator_head = nn.Linear(width, GENERATOR_CLASSES)
        self.playback_head = nn.Linear(width, PLAYBACK_CLASSES)

    def digest(self, states: Tensor) -> Tensor:
        deviation = (states.var(dim=2, correction=0) + 1e-10).sqrt()
        return torch.stack([states.mean(dim=2), deviation], dim=1)

    def judge(self, rows: Tensor, windows: Tensor) -> Output:
        tokens = self.tokens(rows, windows)
        if self.training:
            self.token_z_scores(tokens)  # learns their usual norms
        return self.decide(self.fuse(tokens)[0])

    def tokens(self, rows: Tensor, windows: Tensor) -> Tokens:
        held = (windows != NO_BLOCK)[..., None]
        shares, blocks = held / held.sum(dim=1, keepdim=True), rows[windows]
        cues = self.cue_scale(window_cues(blocks[..., :BLOCK_VALUES], shares))
        groups = cues.split(list(self.groups.values()), dim=1)
        queries = [ask(group) for ask, group in zip(self.queries, groups, strict=True)]
        means, deviations = blocks[..., BLOCK_VALUES:].chunk(2, dim=-1)
        moments = torch.stack(joined_moments(means, deviations, shares), dim=-1).flatten(1)
        layers = self.layer_scale(moments).unflatten(1, (len(self.encoder.layer_names), -1))
        return Tokens(torch.stack(queries, dim=1), self.projection(layers))

    def token_z_scores(self, tokens: Tokens) -> Tensor:
        """How unusual each query's norm is, against those seen in training."""
        scores: Tensor = self.norm_scale(tokens.queries.detach().norm(dim=-1))
        return scores

    def fuse(self, tokens: Tokens) -> tuple[Tensor, Tensor | None]:
        """The embedding, whose first QUERY_WIDTH values are the handcrafted branch's, and the
        (windows, groups, layers) attention map."""
        answers, weights = self.attention(*tokens) if self.attention else (tokens.queries, None)
        handcrafted = answers.mean(dim=1) * (self.variant != "encoder_only")
        learnt = tokens.layers.mean(dim=1) * (self.variant != "handcrafted_only")
        return torch.cat([handcrafted, learnt], dim=1), weights

    def decide(self, embedding: Tensor) -> Output:
        replay = None if self.replay_head is None else self.replay_head(embedding)[:, 0]
        # Or the adversaries would be beaten by a growing embedding, and the VAE by a shrinking one.
        shape = functional.layer_norm(embedding, embedding.shape[1:])
        error, divergence = self.autoencoder(shape)
        auxiliary: tuple[Tensor, ...] = ()
        if self.training:
            # The same values, with the gradient's sign reversed.
            mirrored = 2 * shape.detach() - shape
            auxiliary = divergence, self.generator_head(mirrored), self.playback_head(mirrored)
        return Output(self.head(embedding), replay, error, auxiliary)

    def own_losses(self, output: Output, targets: Targets) -> dict[str, Tensor]:
        assert output.outlier is not None
        divergence, generators, playback = output.auxiliary
        live = (targets.labels == GENUINE) & (targets.playback == UNKNOWN)
        return {
            "reconstruction": mean_or_zero(output.outlier[live]),
            "divergence": mean_or_zero(divergence[live]),
            "adversary": _surprise(generators, targets.generators)
            + _surprise(playback, targets.playback),
        }

    def parts(self) -> dict[str, list[str]]:
        return {"cues": list(self.groups), "layers": self.encoder.layer_names}

    def probe(self, encoded: Tensor) -> Probe:
        tokens = self.tokens(*self.in_context(encoded, window_table([range(len(encoded))])))
        embedding, attention = self.fuse(tokens)
        logit = self.decide(embedding).spoof
        queries, layers = (part * (1 - torch.eye(part.shape[1]))[..., None] for part in tokens)
        embeddings = {
            "cues": self.fuse(Tokens(queries, tokens.layers.expand(len(queries), -1, -1)))[0],
            "handcrafted_branch": embedding * (torch.arange(embedding.shape[1]) >= QUERY_WIDTH),
            "layers": self.fuse(Tokens(tokens.queries.expand(len(layers), -1, -1), layers))[0],
        }
        changes = {name: (self.decide(e).spoof - logit).numpy() for name, e in embeddings.items()}
        weights = None if attention is None else attention[0].numpy()
        return Probe(logit.item(), changes, weights, self.token_z_scores(tokens)[0].numpy())


def _surprise(logits: Tensor, classes: Tensor) -> Tensor:
    known = classes != UNKNOWN
    return mean_or_zero(functional.cross_entropy(logits[known], classes[known], reduction="none"))


class CrossAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key_value = (
            nn.Linear(QUERY_WIDTH, KEY_WIDTH),
            nn.Linear(KEY_WIDTH, 2 * KEY_WIDTH),
        )
        self.output = nn.Linear(KEY_WIDTH, QUERY_WIDTH)

    def forward(self, queries: Tensor, layers: Tensor) -> tuple[Tensor, Tensor]:
        parts = (self.query(queries), *self.key_value(layers).chunk(2, dim=-1))
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        weights = (query @ key.mT / query.shape[-1] ** 0.5).softmax(dim=-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2)), weights.mean(dim=1)


class Autoencoder(nn.Module):
    """Variational, and trained on genuine speech alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.Sequential(
            nn.Linear(width, 256), nn.GELU(), nn.Linear(256, 2 * LATENT_WIDTH)
        )
        self.up = nn.Sequential(nn.Linear(LATENT_WIDTH, 256), nn.GELU(), nn.Linear(256, width))

    def forward(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's mean squared reconstruction error, and its divergence from the prior."""
        mean, log_variance = self.down(embedding).chunk(2, dim=1)
        noise = (log_variance / 2).exp() * torch.randn_like(mean) if self.training else 0
        error = (self.up(mean + noise) - embedding).square().mean(dim=1)
        return error, (mean.square() + log_variance.exp() - log_variance - 1).mean(dim=1) / 2
