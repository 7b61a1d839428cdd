version: 1
scope: gate
description: A handoff with a schema, a pinned invariant and a check.
invariants: [environment]

edges:
  plan_to_apply:
    from: planner
    to: applier
    schema: {type: object, required: [environment, resources]}
    checks: ["payload.environment == invariants.environment"]
