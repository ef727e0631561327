"""Prometheus metrics. Labels come from fixed sets, never from a caller."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"streamguard_{name}", meaning, labels, registry=registry)

        self.live_calls = Gauge("streamguard_live_calls", "Calls in progress", registry=registry)
        self.calls = counter("calls", "Calls admitted", "protocol")
        self.refusals = counter("refusals", "Calls and requests turned away", "reason")
        self.events = counter("events", "Verdicts, alerts, summaries and errors", "type")
        self.unsent = counter("unsent_events", "Events that an output could not take", "output")
        self.lost = counter("lost_audio_seconds", "Audio that never arrived")
        self.dropped = counter("dropped_audio_seconds", "Audio that arrived and was not scored")
        self.delay = Histogram(
            "streamguard_verdict_delay_seconds",
            "From the arrival of audio to its verdict",
            buckets=(0.1, 0.2, 0.3, 0.5, 1, 2, 5, 30),
            registry=registry,
        )
