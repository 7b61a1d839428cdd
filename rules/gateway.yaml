# A service that never ends and whose readings are noisy. Each instance is one run. It shows four ways to stay calm:
# a window, a stricter test for coming back, readings in a row, and a TTL for silence.
version: 1
scope: gateway
description: Routes requests to language models, day and night.
owner: platform
idle_timeout: 24h

states:
  latency_ms:
    description: The 95th percentile of the last ten seconds.
    schema: {type: number, minimum: 0}
    window: 3
    criteria: {healthy: value <= 2000, recovered: value <= 1500, failed: value > 8000}
    hysteresis: {worsen: 3, recover: 3}
    ttl: 1m
    dependencies: [provider_up]
  error_rate:
    description: The share of requests that failed in the last ten seconds.
    schema: {type: number, minimum: 0, maximum: 1}
    criteria: {healthy: value <= 0.02, recovered: value <= 0.01, failed: value > 0.2}
    hysteresis: {worsen: 3, recover: 6}
    ttl: 1m
    dependencies: [provider_up]
  provider_up:
    description: Whether a probe of the main provider got an answer.
    schema: {type: boolean}
    criteria: {healthy: value}
    hysteresis: {worsen: 2, recover: 3}
    ttl: 1m

policies:
  - id: add_capacity
    when: latency_ms.degraded or latency_ms.failed
    action: {type: retry, target: autoscaler, command: SCALE_UP}
    attempts:
      - parameters: {replicas: 1}
      - parameters: {replicas: 3}
    wait: 3m
    reset_after: 30m
    then: page
  - id: fail_over
    when: provider_up.failed
    action: {type: downgrade, target: router, command: USE_FALLBACK}
    wait: 2m
    then: page
  - id: gone_quiet
    description: A gateway that says nothing is not a healthy one.
    when: any([latency_ms.stale, latency_ms.missing, error_rate.stale, error_rate.missing, provider_up.stale])
    action: {type: alert}
    wait: 10m
  - id: page
    when: error_rate.failed
    action: {type: alert}
    wait: 10m
