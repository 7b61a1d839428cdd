version: 1
tests:
  - name: one spike wakes nobody
    timeline:
      - {state: provider_up, value: true}
      - {state: error_rate, value: 0}
      - {state: latency_ms, value: 900, repeat: 3, every: 5s}
      - {at: +5s, state: latency_ms, value: 4000}
      - {state: error_rate, value: 0.5}
      - {at: +5s, state: latency_ms, value: 900, repeat: 3, every: 5s}
      - expect: {states: {latency_ms: healthy, error_rate: healthy}, score: 1, actions: []}

  - name: lasting slowness adds capacity, and only a clear gain ends it
    timeline:
      - {state: provider_up, value: true}
      - {state: error_rate, value: 0}
      - {state: latency_ms, value: 3000, repeat: 3, every: 2s}
      - expect: {states: {latency_ms: degraded}, actions: [{policy: add_capacity, parameters: {replicas: 1}}]}
      - {at: +2s, state: latency_ms, value: 1900, repeat: 6, every: 2s}
      - expect: {states: {latency_ms: degraded}, resolved: []}
      - {at: +2s, state: latency_ms, value: 1000, repeat: 5, every: 2s}
      - expect: {states: {latency_ms: healthy}, resolved: [add_capacity]}

  - name: when the provider is down, it fails over and does not scale
    timeline:
      - {state: provider_up, value: false, repeat: 2, every: 5s}
      - {state: latency_ms, value: 9000, repeat: 3, every: 5s}
      - expect:
          causes: [provider_up]
          actions: [fail_over]
          held: [{policy: add_capacity, reason: upstream}]

  - name: a lasting error rate pages once
    timeline:
      - {state: error_rate, value: 0.4, repeat: 5, every: 10s}
      - expect: {actions: [{policy: page, at: 20s, owner: platform}]}

  - name: silence is noticed after a minute
    timeline:
      - {state: provider_up, value: true}
      - {state: error_rate, value: 0}
      - {state: latency_ms, value: 900}
      - at: 59s
        expect: {risk: low, actions: []}
      - at: 1m
        expect: {states: {latency_ms: stale}, risk: critical, actions: [gone_quiet]}
