version: 1
scope: gate
description: A handoff with a schema, a pinned invariant and a check, and a payment that is sent once for each order.
invariants: [environment]

edges:
  plan_to_apply:
    from: planner
    to: applier
    schema: {type: object, required: [environment, resources]}
    checks: ["payload.environment == invariants.environment"]

effects:
  payment:
    schema: {type: object, required: [order, amount]}
    checks: ["intent.amount <= 100"]
    once_per: intent.order
    receipt: {checks: ["receipt.amount == intent.amount"]}
