import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from streamguard.models import int8

pytestmark = pytest.mark.skipif(not int8.available(), reason="needs an x86 processor")


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def whole_levels(*shape):
    weight = torch.randint(-62, 63, shape).float()
    weight.flatten(1)[:, 0] = int8.WEIGHT_LIMIT
    return weight / 100


def assert_near(ours, exact):
    assert ours.shape == exact.shape
    assert (ours - exact).norm() < 0.01 * exact.norm()


@pytest.mark.parametrize("reach, stride", [(1, 1), (1, 2), (4, 1), (25, 1)])
def test_taps_make_a_convolution_within_each_block(reach, stride):
    weight, bias, frames = whole_levels(16, 3, 40), torch.randn(16), 1 + torch.rand(3, 25, 40)
    layer = int8.Int8Linear(weight, bias, (-reach, 0, reach), stride)
    exact = functional.conv1d(frames.mT, weight.mT, bias, stride, reach, reach).mT
    assert_near(layer(frames), exact)
    assert torch.equal(layer(frames[1:2]), layer(frames)[1:2])


@pytest.mark.parametrize("affine", [True, False])
def test_a_product_absorbs_normalisation_and_then_a_relu(affine):
    weight, bias, rows = whole_levels(16, 40), torch.randn(16), torch.randn(30, 40)
    norm = nn.BatchNorm1d(16, affine=affine).eval()
    for values in (norm.running_mean, *norm.parameters()):
        values.normal_()
    norm.running_var.uniform_(0.1, 9)
    layer = int8.Int8Linear(weight, bias)
    absorbed = [layer.absorb(part) for part in (nn.Tanh(), norm, nn.ReLU(), norm)]
    assert absorbed == [False, True, True, False]
    assert_near(layer(rows), norm(functional.linear(rows, weight, bias)).relu())


def test_a_value_that_is_no_number_is_not_rectified_away():
    layer = int8.Int8Linear(whole_levels(16, 40), None)
    layer.absorb(nn.ReLU())
    rows = torch.randn(2, 40)
    rows[0, 7] = np.nan
    assert layer(rows).isnan().any(dim=1).tolist() == [True, False]
