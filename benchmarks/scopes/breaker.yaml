version: 1
scope: breaker
use: [loop_detection]
policies:
  - {id: again, when: step.failed, action: {type: retry}, attempts: 3, then: nothing}
breakers:
  search: {step: web_search, opens: {failure_rate: 0.5, min_calls: 20, window: 1m}, cool_down: 1h}
