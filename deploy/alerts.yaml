# Prometheus alert rules, for workers that are scraped one by one under the job `streamguard`.
groups:
  - name: streamguard
    rules:
      - alert: StreamguardWorkerDown
        expr: up{job="streamguard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A worker does not answer.}
      - alert: StreamguardStoreUnavailable
        expr: streamguard_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Calls are scored but wait in memory, and webhooks are held up."}
      - alert: StreamguardCallsRefused
        expr: sum(increase(streamguard_unscreened_calls_total{state="refused"}[5m])) > 0
        labels: {severity: critical}
        annotations: {summary: Calls go unscreened. The console's history gives the reason.}
      - alert: StreamguardWebhooksFailing
        expr: max(streamguard_webhooks_waiting) > 0 and sum(increase(streamguard_webhook_failures_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The webhook's receiver is not taking events.}
      - alert: StreamguardEventsGivenUp
        expr: sum by (output) (increase(streamguard_unsent_events_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: An output could not take some events.}
      - alert: StreamguardVerdictsLate
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(streamguard_verdict_delay_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Verdicts take over a second. Add a worker.}
      - alert: StreamguardAudioLost
        expr: >-
          sum(rate(streamguard_lost_audio_seconds_total[5m]) + rate(streamguard_dropped_audio_seconds_total[5m]))
          > 0.05 * sum(avg_over_time(streamguard_live_calls[5m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 5 % of the audio is not heard.}
      - alert: StreamguardManySpoofs
        expr: >-
          sum(increase(streamguard_summaries_total{label="spoof"}[1h]))
          > clamp_min(0.1 * sum(increase(streamguard_summaries_total[1h])), 10)
        labels: {severity: warning}
        annotations: {summary: "Over a tenth of legs are spoofs: an attack, a synthetic prompt or a changed line."}
