import io
from fractions import Fraction

import pytest
import torch

from streamguard.errors import TrainingError
from streamguard_training.data.generators.old_checkpoint import read_old_checkpoint


def saved(content):
    torch.save(content, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return io.BytesIO(file.getvalue())


def test_tensors_are_read_and_any_other_object_is_refused():
    weights = torch.nn.Linear(2, 3).state_dict()
    torch.testing.assert_close(read_old_checkpoint(saved(weights)), weights)
    with pytest.raises(TrainingError, match=r"holds fractions\.Fraction"):
        read_old_checkpoint(saved({"rate": Fraction(1, 3)}))
