"""Prometheus metrics. Labels come from fixed sets, never from a caller."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from streamguard.output.events import Event
from streamguard.results import Label

UNSCREENED = ("refused", "interrupted")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"streamguard_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"streamguard_{name}", meaning, registry=registry)

        self.live_calls = gauge("live_calls", "Calls in progress")
        self.calls = counter("calls", "Calls admitted", "protocol")
        self.refusals = counter("refusals", "Calls and requests turned away", "reason")
        events = counter("events", "Verdicts, alerts, summaries and errors", "type")
        self.summaries = counter("summaries", "Legs that have ended", "label")
        self.unscreened = counter("unscreened_calls", "Calls refused or cut off", "state")
        self.store_up = gauge("store_up", "1 while the store takes writes promptly")
        self.store_waiting = gauge("store_waiting_calls", "Ended calls not yet stored")
        self.store_failures = counter("store_failures", "Writes that failed or were slow")
        self.webhooks_waiting = gauge("webhooks_waiting", "Deliveries in the store, of all workers")
        self.webhook_failures = counter("webhook_failures", "Attempts at delivery that failed")
        self.unsent = counter("unsent_events", "Events that an output could not take", "output")
        self.lost = counter("lost_audio_seconds", "Audio that never arrived")
        self.dropped = counter("dropped_audio_seconds", "Audio that arrived and was not scored")
        self.delay = Histogram(
            "streamguard_verdict_delay_seconds",
            "From the arrival of audio to its verdict",
            buckets=(0.1, 0.2, 0.3, 0.5, 1, 2, 5, 30),
            registry=registry,
        )
        # A series that starts at 0 shows its first increase.
        self._events = {
            kind: events.labels(kind) for kind in ("verdict", "alert", "summary", "error")
        }
        for label in get_args(Label):
            self.summaries.labels(label)
        for state in UNSCREENED:
            self.unscreened.labels(state)

    def count(self, event: Event) -> None:
        self._events[kind := event["type"]].inc()
        if kind == "summary":
            self.summaries.labels(event["label"]).inc()
        elif kind == "error" and event.get("state") in UNSCREENED:
            self.unscreened.labels(event["state"]).inc()
