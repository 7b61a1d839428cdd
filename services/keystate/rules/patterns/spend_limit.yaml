version: 1
description: Asks for cheaper work when a run has spent most of what it may, and stops it at the limit.

parameters:
  name: {default: spend, description: The start of the ids that the pattern adds.}
  cost: {optional: true, description: The most that a run may cost.}
  tokens: {optional: true, description: The most input and output tokens that a run may use.}
  model_calls: {optional: true, description: The most model calls that a run may make.}
  downgrade_at: {default: 0.8, description: The share of a limit at which to downgrade.}
  target: {optional: true, description: The agent to instruct.}
  mode: {default: cheap, description: The mode that the downgrade sets.}
  escalate: {default: takeover, description: "What to do at a limit: takeover, abort or alert."}

policies:
  - id: ${name}_downgrade
    description: The run has spent most of what it may.
    when:
      any_given:
        - run.cost >= ${downgrade_at} * ${cost}
        - run.tokens >= ${downgrade_at} * ${tokens}
        - run.model_calls >= ${downgrade_at} * ${model_calls}
    action:
      type: downgrade
      target: ${target}
      command: SWITCH_MODE
      mode: ${mode}
    then: nothing
  - id: ${name}_escalate
    description: The run has reached a spending limit.
    when:
      any_given:
        - run.cost >= ${cost}
        - run.tokens >= ${tokens}
        - run.model_calls >= ${model_calls}
    action:
      type: ${escalate}
