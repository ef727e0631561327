"""`listen` against a virtual microphone: a PulseAudio sink whose monitor is the default input."""

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import time

import pytest

from helpers import COMMAND, GENUINE, SYNTHETIC, command, parse, require
from streamguard import DeviceError
from streamguard.audio.microphone import InputDevice, choose_input

SINK = "module-null-sink sink_name=room rate=48000 channels=2 norewinds=1"


@pytest.fixture
def room(monkeypatch):
    program = require("pulseaudio")
    # Not tmp_path: a socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        for name in ("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
            monkeypatch.setenv(name, folder)
        monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/pulse/native")
        modules = ["-L", "module-native-protocol-unix", "-L", SINK]
        arguments = [program, "-n", "--exit-idle-time=-1", *modules]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + 30
                while subprocess.call([require("pactl"), "set-default-source", "room.monitor"]):
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
                yield server
            finally:
                server.kill()


@pytest.fixture
def listen(room):
    started = []

    def start(*arguments, stdout=subprocess.PIPE):
        # The duration ends a listener that a failing test waits on.
        words = [*COMMAND, "listen", "--device", "mic", "--duration", "60", *arguments]
        started.append(subprocess.Popen(words, stdout=stdout, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def play(path):
    subprocess.run([require("paplay"), path], check=True, timeout=60)


@pytest.mark.parametrize(
    "path, words, label",
    [
        (GENUINE, [], "genuine"),
        (SYNTHETIC, [], "spoof"),
        (SYNTHETIC, ["--spoof-at", "99"], "uncertain"),
    ],
)
def test_speech_at_the_microphone_gets_verdicts_and_a_summary(listen, path, words, label):
    listener = listen("--json", *words)
    assert parse(listener.stdout.readline())[0]["label"] == "no_speech"
    play(path)
    listener.send_signal(signal.SIGINT)
    output = listener.stdout.read()
    assert listener.wait() == 0
    assert label in {verdict["label"] for verdict in parse(output, "verdict")}
    assert len(parse(output, "alert")) == (label == "spoof")
    summary = parse(output)[-1]
    assert (summary["type"], summary["source"], summary["label"]) == ("summary", "mic", label)


def test_a_muted_microphone_warns_and_listening_goes_on(room):
    result = command("listen", "--duration", 3)
    assert result.returncode == 0
    assert result.stderr.count("delivers only zeros") == 1
    *verdicts, summary = result.stdout.splitlines()
    assert [line.split()[:2] for line in verdicts[-2:]] == [
        ["0:02.5", "no_speech"],
        ["0:03.0", "no_speech"],
    ]
    assert summary.startswith("summary")


def test_an_unplugged_microphone_ends_with_a_summary_and_one_line(room, listen):
    listener = listen("--json")
    assert "Listening" in listener.stderr.readline()
    listener.stdout.readline()
    room.kill()
    assert listener.wait(60) == 1
    assert [event["type"] for event in parse(listener.stdout.read())][-2:] == ["summary", "error"]
    (line,) = [line for line in listener.stderr.readlines() if not line.startswith("warning")]
    assert "plug it in again" in line


def test_a_terminal_gets_the_live_display(listen, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    screen, terminal = pty.openpty()
    listener = listen(stdout=terminal)
    os.close(terminal)
    shown = os.read(screen, 4096)
    with subprocess.Popen([require("paplay"), SYNTHETIC]):
        while b"SPOOF" not in shown:
            shown += os.read(screen, 4096)
    listener.send_signal(signal.SIGINT)
    while b"summary" not in shown:
        shown += os.read(screen, 4096)
    assert listener.wait(30) == 0
    os.close(screen)
    assert all(word in shown for word in (b"Level", b"History", b"NO SPEECH", b"alert"))


def test_a_slow_reader_loses_audio_and_is_told(room):
    program = """
import time
from streamguard.audio.microphone import *
with Microphone(choose_input(input_devices(), "mic"), queue_s=0.2) as microphone:
    packets = microphone.packets()
    next(packets)
    time.sleep(2)
    print(sum(next(packets).lost_before for _ in range(10)))
"""
    assert int(subprocess.check_output([sys.executable, "-c", program], timeout=60)) > 20_000


def test_devices_lists_the_default(room):
    assert re.search(r"\d+ Hz, 2 ch\]  \(mic, the default\)", command("devices").stdout)


def test_no_device_gets_one_line(tmp_path):
    (tmp_path / "alsa.conf").write_text("pcm.absent { type hw card 31 }")
    environment = {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    require("pulseaudio")
    result = command("listen", env=os.environ | environment)
    assert result.returncode == 1
    assert re.fullmatch(r"error: no audio input found; plug in .*\n", result.stderr)


def test_missing_portaudio_gets_one_line():
    hidden = "import ctypes.util; ctypes.util.find_library = lambda name: None"
    program = f"{hidden}; from streamguard.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", program, "listen"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert re.fullmatch(r"error: PortAudio is missing.*libportaudio2`\n", result.stderr)


def test_a_name_that_windows_cuts_short_is_the_same_microphone():
    names = ["Microphone (Realtek High Defini", "Microphone (Realtek High Definition Audio)"]
    devices = [InputDevice(n, name, 48_000, 1, False) for n, name in enumerate(names * 2)]
    assert choose_input(devices, "realtek").index == 0
    devices.append(InputDevice(4, "Microphone (Realtek High Definition Audio 2)", 48_000, 1, False))
    with pytest.raises(DeviceError, match="several"):
        choose_input(devices, "realtek")


def test_devices_are_chosen_by_default_index_or_name():
    names = ["USB Headset", "Built-in", "USB Headset Pro", "Built-in"]
    devices = [InputDevice(n, name, 48_000, 1, n == 2) for n, name in enumerate(names)]
    chosen = [
        choose_input(devices, wanted).index for wanted in ("mic", "3", "built", "usb headset")
    ]
    assert chosen == [2, 3, 1, 0]
    with pytest.raises(DeviceError, match=r"several.*0 \(USB Headset\), 2"):
        choose_input(devices, "usb")
    with pytest.raises(DeviceError, match=r"'9'.*streamguard devices"):
        choose_input(devices, "9")
