version: 1
scope: shop
owner: checkout
states:
  quality:
    criteria: {healthy: value >= 0.7, failed: value < 0.3}
  noisy:
    criteria: {healthy: value < 10}
    hysteresis: {worsen: 3, recover: 3}
    ttl: 30s
    optional: true
  hurried: {criteria: {healthy: not value}, optional: true}
  doomed: {criteria: {healthy: not value}, optional: true}
  anything: {criteria: {healthy: known(value)}, optional: true}
stages:
  work: {states: [quality]}
policies:
  - id: again
    when: quality.degraded
    action: {type: retry, target: writer, command: REWRITE}
    attempts: [{parameters: {model: same}}, {parameters: {model: stronger}}]
    then: person
  - id: tool_again
    when: step.failed
    action: {type: retry, target: tools}
    then: nothing
  - id: cheaper
    when: hurried.failed
    action: {type: downgrade, target: planner, mode: brief}
  - {id: person, when: quality.failed, action: {type: takeover}}
  - {id: stop, when: doomed.failed, action: {type: abort}}
edges:
  ship:
    owner: logistics
    runbook: https://wiki.example/ship
    checks: [quality.healthy, payload.weight < 30]
  to_payer: {from: clerk, to: payer}
effects:
  refund: {once_per: intent.order, receipt: {checks: [receipt.order == intent.order]}}
  payment:
    approval: {when: intent.amount > 100, expires: 15m}
    receipt_within: 30s
    reconcile: {target: payer, attempts: 2, wait: 1m}
