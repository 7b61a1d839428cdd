version: 1
description: Tells an agent that is going round without progress to try something else, and calls a person if it goes on.

parameters:
  name: {default: loop, description: The start of the ids that the pattern adds.}
  target: {optional: true, description: The agent to instruct.}
  attempts: {default: 2, description: How often to ask it to change its approach.}
  wait: {default: 30s, description: The least time that each request gets to work.}
  limit: {default: 5, description: The number of repeats without progress at which to stop the run.}
  escalate: {default: takeover, description: "How to stop it: takeover, abort or alert."}

policies:
  - id: ${name}_retry
    description: The run is going round without progress.
    when: run.stuck
    action:
      type: retry
      target: ${target}
      command: CHANGE_APPROACH
    attempts: ${attempts}
    wait: ${wait}
    reset_after: 0s  # A run that made progress starts at the foot of the ladder again.
    then: ${name}_escalate
  - id: ${name}_escalate
    description: The run keeps going round.
    when: run.stuck_calls >= ${limit}
    action:
      type: ${escalate}
