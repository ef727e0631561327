"""Making a data set's items ahead of their use, in other processes."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset


def loaded[Item](source: Dataset[Item], numbers: Sequence[int], workers: int) -> DataLoader[Item]:
    """In the order of `numbers`. With no workers, this process makes them."""
    return DataLoader(source, None, sampler=numbers, num_workers=workers, collate_fn=_as_it_is)


def _as_it_is(item: Any) -> Any:
    return item
