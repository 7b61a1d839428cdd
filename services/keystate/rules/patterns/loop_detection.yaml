version: 1
description: Tells an agent that repeats a step to try something else, and calls a person if the run keeps looping.

parameters:
  name: {default: loop, description: The start of the ids that the pattern adds.}
  target: {optional: true, description: The agent to instruct.}
  attempts: {default: 2, description: How often to ask it to change its approach.}
  wait: {default: 30s, description: The time that each request gets to work.}
  limit: {default: 5, description: The number of repeated steps in a run at which to stop it.}
  escalate: {default: takeover, description: "How to stop it: takeover, abort or alert."}

policies:
  - id: ${name}_retry
    description: The latest step is one that the agent has already made, with the same input.
    when: step.repeated
    action:
      type: retry
      target: ${target}
      command: CHANGE_APPROACH
    attempts: ${attempts}
    wait: ${wait}
    then: ${name}_escalate
  - id: ${name}_escalate
    description: The run keeps repeating itself.
    when: run.repeats >= ${limit}
    action:
      type: ${escalate}
