"""`streamguard export`: the audio kept from reviewed calls, as a manifest for fine-tuning."""

import io
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import soundfile
import sqlalchemy as sa

from streamguard.errors import TrainingError
from streamguard.server.store import queries, reviews
from streamguard.server.store.database import Database
from streamguard.server.store.records import Record, Truth, term
from streamguard_training.data.manifest import Clip, write_manifest

MANIFEST = "manifest.csv"


def export_kept_audio(store: str, folder: Path) -> list[Clip]:
    speakers: dict[int, str] = {}
    clips = []
    with closing(Database(store, create=False)) as database, database.transaction() as connection:
        for truth, record in reviews.reviewed(connection):
            for path in _write_clips(connection, truth, record, folder):
                # Calls from one number are one speaker, and the number stays in the store.
                caller = term(record["tags"].get("ani", record["key"]))
                speaker = speakers.setdefault(caller, f"caller-{len(speakers) + 1}")
                clips.append(Clip(path, truth, "desk", speaker=speaker))
    if not clips:
        raise TrainingError(
            "no reviewed call has its caller's audio; serve with --keep-audio alerts, "
            "and review the calls that alert"
        )
    write_manifest(folder / MANIFEST, clips)
    return clips


def _write_clips(
    connection: sa.Connection, truth: Truth, record: Record, folder: Path
) -> Iterator[Path]:
    """A review is about the caller; the other leg may well be a synthetic prompt."""
    for number, alert in enumerate(record["alerts"]):
        if alert["role"] == "caller" and (wav := queries.clip(connection, record["key"], number)):
            samples, rate = soundfile.read(io.BytesIO(wav), dtype="int16")
            if truth == "spoof":  # before the window that alerted, a real person may have spoken
                samples = samples[round((alert["start_s"] - alert["audio_from_s"]) * rate) :]
            folder.mkdir(0o700, exist_ok=True)
            soundfile.write(path := folder / f"{record['key']}-{number}.wav", samples, rate)
            yield path
