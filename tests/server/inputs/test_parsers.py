import asyncio
import random

import pytest

from fuzzing import exercise, make_board, valid_inputs

SPLICES = [b"null", b"[]", b"{}", b"-1", b"1e999", b"NaN", b"9" * 5000, b'"\\ud800"', b"[" * 3000]
SPLICES += [b"\r\n", b"\r", b";", b"<", b'"', b"\0", b" ", "²".encode(), b"\xff" * 4]


@pytest.mark.parametrize("seed", range(3))
def test_damaged_messages_raise_only_our_own_errors(detector, seed):
    rng, board, events = random.Random(seed), make_board(detector), []
    board.listeners.append(events.append)

    async def run():
        for _ in range(1500):
            data = bytearray(rng.choice(valid_inputs()))
            for _ in range(rng.randrange(1, 4)):
                at = rng.randrange(1, len(data) + 1)
                size = rng.choice([1, 1, 1, 4])
                data[at : at + size] = rng.choice([rng.randbytes(size), rng.choice(SPLICES), b""])
            await exercise(board, bytes(data))

    asyncio.run(run())
    assert sum(event["type"] == "summary" for event in events) > 200
    assert not board.calls
