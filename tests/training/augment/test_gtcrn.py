import pytest
import torch

from streamguard_training.augment.gtcrn import gru


@pytest.mark.parametrize("both_ways", [False, True])
@torch.inference_mode()
def test_the_recurrent_layer_agrees_with_torchs(both_ways):
    torch.manual_seed(0)
    reference, steps = torch.nn.GRU(8, 4, bidirectional=both_ways), 3 * torch.randn(33, 5, 8)
    assert torch.allclose(gru(steps, reference.state_dict()), reference(steps)[0], atol=1e-5)
