version: 1
description: As time runs out, asks for speed, then for a simpler result, and at the end calls a person.

parameters:
  name: {default: time, description: The start of the ids that the pattern adds.}
  of: {default: run, description: "Whose time to watch: run, which needs a deadline, or a stage with a budget."}
  target: {optional: true, description: The agent to instruct.}
  hurry_below: {default: 0.3, description: The share of time left at which to ask for speed.}
  downgrade_below: {default: 0.15, description: The share of time left at which to downgrade.}
  mode: {default: quick, description: The mode that the downgrade sets.}
  skip: {optional: true, description: The stages that the downgrade skips.}
  escalate: {default: takeover, description: "What to do when no time is left: takeover, abort or alert."}

policies:
  - id: ${name}_hurry
    description: Time is getting short.
    when: ${of}.slack < ${hurry_below}
    action:
      type: retry
      target: ${target}
      command: HURRY
    then: nothing
  - id: ${name}_downgrade
    description: There is no time left for the full result.
    when: ${of}.slack < ${downgrade_below}
    action:
      type: downgrade
      target: ${target}
      command: SWITCH_MODE
      mode: ${mode}
      skip: ${skip}
    then: nothing
  - id: ${name}_escalate
    description: The time is up.
    when: ${of}.slack == 0
    action:
      type: ${escalate}
