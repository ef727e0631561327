import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import SYNTHETIC, run_stream
from streamguard.engine import threads
from streamguard.engine.gate import SpeechGate

FORKING = """
import multiprocessing, sys, torch, streamguard
from streamguard.engine import threads

def scan():
    try:
        print(len(list(detector.scan(sys.argv[1]))), flush=True)
    except streamguard.ModelError as error:
        print(error, flush=True)

def scan_here_and_in_a_child():
    scan()
    (child := multiprocessing.get_context("fork").Process(target=scan, daemon=True)).start()
    child.join(60)

torch.set_num_threads(2)
detector = streamguard.load(compute="cpu")
scan_here_and_in_a_child()
threads.THREAD_SAFE.clear()  # the CPU stands in for a GPU
scan_here_and_in_a_child()
"""


def test_a_gpu_is_used_from_one_thread(detector, genuine, monkeypatch):
    seen, find_speech = set(), SpeechGate.find_speech

    def watched(*arguments):
        seen.add(threading.current_thread().name)
        return find_speech(*arguments)

    monkeypatch.setattr(threads, "THREAD_SAFE", set())  # the CPU stands in for a GPU
    monkeypatch.setattr(SpeechGate, "find_speech", watched)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: run_stream(detector, [genuine])[1].label, range(3)))
    assert (results, seen) == (["genuine"] * 3, {"streamguard-gpu_0"})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_scans_on_the_cpu_and_is_told_the_remedy_on_a_gpu():
    words = [sys.executable, "-c", FORKING, SYNTHETIC]
    parent, child, _, refused = subprocess.check_output(words, text=True, timeout=300).splitlines()
    assert int(parent) == int(child) > 0
    assert 'start processes with "spawn"' in refused
