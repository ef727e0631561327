"""The graph layers of AASIST (Jung et al., 2022). Nodes are (windows, nodes, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

INPUT_DROPOUT, SCORING_DROPOUT = 0.2, 0.3


class Update(nn.Module):
    """A node's new value, from itself and from its weighted neighbours."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.gathered = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)

    def forward(self, own: Tensor, gathered: Tensor) -> Tensor:
        updated: Tensor = self.own(own) + self.gathered(gathered)
        return updated


class Affinity(nn.Module):
    """Logits for each pair of nodes, one for each of `kinds` of edge."""

    def __init__(self, inputs: int, hidden: int, temperature: float, kinds: int = 1) -> None:
        super().__init__()
        self._temperature = temperature
        self.layers = nn.Sequential(
            nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, kinds, bias=False)
        )

    def forward(self, askers: Tensor, nodes: Tensor) -> Tensor:
        logits: Tensor = self.layers(askers[:, :, None] * nodes[:, None])
        return logits / self._temperature


class GraphAttention(nn.Module):
    def __init__(self, inputs: int, outputs: int, temperature: float, kinds: int = 1) -> None:
        super().__init__()
        self.affinity = Affinity(inputs, outputs, temperature, kinds)
        self.update = Update(inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, nodes: Tensor, kinds: Tensor | None = None) -> Tensor:
        """`kinds` is one-hot for each pair of nodes."""
        logits = (self.affinity(nodes, nodes) * (1 if kinds is None else kinds)).sum(dim=-1)
        updated = self.update(nodes, logits.softmax(dim=-1) @ nodes)
        return functional.selu(self.norm(updated.mT).mT)


class JointLayer(nn.Module):
    """Attention over spectral and temporal nodes together, and a stack node that gathers them."""

    def __init__(self, inputs: int, outputs: int, temperature: float, mean_stack: bool) -> None:
        super().__init__()
        self.spectral, self.temporal = nn.Linear(inputs, inputs), nn.Linear(inputs, inputs)
        self.dropout = nn.Dropout(INPUT_DROPOUT)
        self.attention = GraphAttention(inputs, outputs, temperature, kinds=3)
        self.stack_affinity = None if mean_stack else Affinity(inputs, outputs, temperature)
        self.stack_update = Update(inputs, outputs)

    def forward(self, spectral: Tensor, temporal: Tensor, stack: Tensor) -> tuple[Tensor, ...]:
        sizes = [spectral.shape[1], temporal.shape[1]]
        nodes = self.dropout(torch.cat([self.spectral(spectral), self.temporal(temporal)], dim=1))
        is_temporal = (torch.arange(sum(sizes), device=nodes.device) >= sizes[0]).long()
        kinds = functional.one_hot(is_temporal[:, None] + is_temporal, 3)
        if self.stack_affinity:
            gathered = self.stack_affinity(stack, nodes)[..., 0].softmax(dim=-1) @ nodes
        else:
            gathered = nodes.mean(dim=1, keepdim=True)
        return *self.attention(nodes, kinds).split(sizes, dim=1), self.stack_update(stack, gathered)


class GraphPool(nn.Module):
    """Keeps the best nodes: by a learnt score, which also scales them, or by their norm."""

    def __init__(self, width: int, learnt: bool) -> None:
        super().__init__()
        scorer = (nn.Dropout(SCORING_DROPOUT), nn.Linear(width, 1), nn.Sigmoid())
        self.scorer = nn.Sequential(*scorer) if learnt else None

    def forward(self, nodes: Tensor, ratio: float) -> Tensor:
        scores = self.scorer(nodes) if self.scorer else nodes.norm(dim=-1, keepdim=True)
        best = scores.topk(max(1, int(ratio * nodes.shape[1])), dim=1).indices
        return (nodes * scores if self.scorer else nodes).take_along_dim(best, dim=1)
