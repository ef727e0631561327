"""Forks a server for each line of settings on standard input, and prints its pid and address."""

import asyncio
import json
import os
import signal
import sys

import numpy as np
import torch

import streamguard
from streamguard.server.config import Config, Secrets
from streamguard.server.service import running


async def serve(detector, settings, secrets, reply):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, (stop := asyncio.Event()).set)
    async with running(detector, Config(**settings), Secrets(**secrets), as_json=True) as service:
        print(
            json.dumps([os.getpid(), str(service.addresses["websocket"])]), file=reply, flush=True
        )
        await stop.wait()


def main():
    torch.set_num_threads(1)  # threads would not survive the fork
    detector = streamguard.load(os.environ.get("STREAMGUARD_MODEL", "default"), "cpu")
    detector.stream().push(np.zeros(16_000, np.float32))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for settings, secrets, output in map(json.loads, sys.stdin):
        if not os.fork():
            reply = os.fdopen(os.dup(1), "w")
            os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), 1)
            try:
                asyncio.run(serve(detector, settings, secrets, reply))
            except Exception as error:
                print(json.dumps([None, repr(error)]), file=reply, flush=True)
            os._exit(0)


if __name__ == "__main__":
    main()
