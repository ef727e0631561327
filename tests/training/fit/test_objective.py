import numpy as np
import pytest
import torch

from streamguard.models.architectures.blockwise import BlockwiseSettings
from streamguard.models.architectures.mosaic import MosaicSettings
from streamguard.models.network import Output, Targets
from streamguard.models.parts.encoders import OwnEncoderSettings
from streamguard_training.fit.losses import Loss
from streamguard_training.fit.muon import orthogonalised
from streamguard_training.fit.optimiser import Optimiser


def test_the_loss_matches_the_papers_formula():
    logits, labels = torch.tensor([[2.0, 0], [0.5, 1], [0, 1]]), torch.tensor([0, 0, 1])
    right = 1 / (1 + np.exp([-2, 0.5, -1]))
    focal = np.mean(-0.5 * (1 - right) ** 2 * np.log(right))
    targets = Targets(labels, torch.tensor([-1, 2, -1]), torch.tensor([-1, -1, 5]), labels)
    simple = BlockwiseSettings(width=64)
    network, back_end = (
        simple.build(),
        MosaicSettings(encoder=OwnEncoderSettings(members=[simple])).build(),
    )
    plain = Loss()(network, Output(logits), targets).item()
    assert plain == pytest.approx(focal + 0.3 * (0 + 0.5) / 2)
    assert Loss()(
        network, Output(logits[:2]), Targets(*(column[:2] for column in targets))
    ).isfinite()
    auxiliary = (torch.tensor([7.0, 99, 99]), torch.zeros(3, 6), torch.zeros(3, 3))
    mosaic = Loss()(
        back_end, Output(logits, None, torch.tensor([3.0, 99, 99]), auxiliary), targets
    ).item()
    assert mosaic - plain == pytest.approx(0.05 * 3 + 0.01 * 7 + 0.1 * np.log(6 * 3))
    taught = Loss()(network, Output(logits), targets, torch.tensor([-99.0, -99, 99])).item()
    assert taught - plain == pytest.approx(-np.log(right).mean())


def test_muon_agrees_with_the_singular_value_decomposition():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(orthogonalised(matrix), left @ right, atol=1e-4, rtol=0)


def test_the_rates_can_hold_until_the_last_steps():
    schedule = Optimiser(fall_steps=100, warmup_share=0.1).schedule
    assert [schedule(step, 1000) for step in (5, 10, 900)] == [0.5, 1, 1]
    assert schedule(950, 1000) == pytest.approx(0.5, abs=0.01) and schedule(1000, 1000) < 0.02
