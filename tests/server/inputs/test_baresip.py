"""`--sip` called by a real softphone, in real time."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile

import streamguard
from helpers import SYNTHETIC, read, require
from serving import wait_until
from sip_client import serving_sip

MODULES = ["g711", "g722", "gsm", "opus", "amr", "srtp", "aufile"]


@contextmanager
def softphone(folder, rate, account):
    """Gives a function that runs one of its commands. Its microphone is the synthetic example."""
    program = require("baresip")
    folder.mkdir()
    soundfile.write(folder / "voice.wav", np.tile(read(SYNTHETIC, rate), 8), rate)
    with socket.create_server(("127.0.0.1", 0)) as free:
        control = free.getsockname()
    settings = [
        f"module_path {Path(program).resolve().parents[1]}/lib/baresip/modules",
        "sip_listen 127.0.0.1:0",
        "net_interface 127.0.0.1",
        f"ctrl_tcp_listen 127.0.0.1:{control[1]}",
        f"audio_source aufile,{folder}/voice.wav",
        f"audio_player aufile,{folder}/heard.wav",
        "opus_stereo no",
        "opus_sprop_stereo no",
        *(f"module {name}.so" for name in MODULES),
        *(f"module_app {name}.so" for name in ("account", "menu", "ctrl_tcp")),
    ]
    (folder / "config").write_text("\n".join([*settings, ""]))
    (folder / "accounts").write_text(f"<sip:{folder.name}@127.0.0.1>;regint=0;{account}\n")
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, "-4", "-f", folder], stdout=log, stderr=log)
    try:
        with socket.socket() as remote:
            wait_until(lambda: remote.connect_ex(control) == 0)

            def command(name, parameters=""):
                text = json.dumps({"command": name, "params": parameters})
                remote.sendall(f"{len(text)}:{text},".encode())

            yield command
    finally:
        process.kill()
        process.wait()


def call_from(server, name):
    calls = wait_until(lambda: [c for c in list(server.board.calls) if c.tags.get("ani") == name])
    return calls[0].id


def wait_for_audio(server, call_id, seconds):
    """Until so much more has been scored."""
    count = len(server.find("verdict", call_id))
    server.wait("verdict", call_id, count + 2 * seconds)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out certificate"
    subprocess.run(
        [require("openssl"), *words.split()], cwd=folder, check=True, capture_output=True
    )
    return {name: folder / name for name in ("certificate", "key")}


PHONES = {
    "udp-pcma": (8000, "audio_codecs=PCMA"),
    "udp-gsm": (8000, "audio_codecs=GSM"),
    "udp-amr": (8000, "audio_codecs=AMR/8000"),
    "tcp-g722": (16_000, "audio_codecs=G722/16000"),
    "tcp-opus": (48_000, "audio_codecs=opus/48000"),
    "tls-srtp": (8000, "audio_codecs=PCMU;mediaenc=srtp-mand"),
}


def test_calls_with_a_hold_by_each_transport_and_codec(tmp_path, certificate):
    require("baresip")
    # GSM and AMR erase so many cues that six seconds score near the usual threshold.
    detector = streamguard.load(compute="cpu", spoof_at=1)

    def call(name):
        transport, (host, port) = name[:3], server.addresses["sip"]
        with softphone(tmp_path / name, *PHONES[name]) as command:
            command("dial", f"sip:guard@{host}:{port + (transport == 'tls')};transport={transport}")
            wait_for_audio(server, call_id := call_from(server, name), 3)
            command("hold")
            time.sleep(1)
            command("resume")
            wait_for_audio(server, call_id, 3)
            command("hangup")
            (summary,) = server.wait("summary", call_id)
        return summary["label"], summary["heard_fraction"], summary["speech_s"] > 4

    with serving_sip(detector, tls=certificate) as server, ThreadPoolExecutor(6) as threads:
        found = dict(zip(PHONES, threads.map(call, PHONES), strict=True))
    assert found == dict.fromkeys(PHONES, ("spoof", 1, True)) and not server.find("error")
