version: 1
scope: shop
owner: checkout_team
runbook: https://wiki.example.com/shop

states:
  stock:
    description: Share of the basket that is in stock.
    criteria: {healthy: value >= 0.9, failed: value < 0.5}
    score: value
    ttl: 1h
  quote:
    criteria: {healthy: value >= 0.7, failed: value < 0.2}
    hysteresis: {worsen: 3}
    dependencies: [stock]
  remark:
    criteria: {healthy: value == "fine"}
    optional: true

stages:
  pricing: {states: [stock, quote], budget: 1h}

policies:
  - id: restock
    when: stock.degraded
    action: {type: retry, target: buyer}
    wait: 1h
  - id: call_the_desk
    when: stock.failed or remark.failed
    action: {type: takeover}
    wait: 1h
    runbook: https://wiki.example.com/stock

breakers:
  catalogue: {step: catalogue, opens: {min_calls: 4}, cool_down: 1h}

edges:
  to_clerk: {from: buyer, to: clerk}

effects:
  payment:
    approval: {when: intent.amount > 100}
    receipt_within: 1h
  payout:
    approval: {approvers: [ada, grace], blind: true, second_review: 1}
  refund:
    approval: {when: intent.amount > 100}
    receipt: {schema: {type: object}, checks: [receipt.amount == intent.amount]}
    once_per: intent.order

slo:
  target: 0.9
  hops: {buyer: {weight: 3}, clerk: {}}
