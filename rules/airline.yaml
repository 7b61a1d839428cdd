# A support agent that calls tools. It reports only its steps, and the states are derived from those.
version: 1
scope: airline
description: Books, changes and cancels flights for a customer in a chat.
owner: support
idle_timeout: 30m

steps:
  may_be_empty: [think]

states:
  tool_errors:
    description: Tool calls that ended in an error. One is common; a third means that the agent is lost.
    derive: run.errors
    criteria: {healthy: value <= 1, failed: value >= 3}
  repeated_calls:
    description: Calls that were made before with the same input.
    derive: run.repeats
    criteria: {healthy: value == 0, failed: value >= 3}
  effort:
    description: Tool calls so far. Long chats end badly more often, mostly because their tasks are harder.
    derive: run.steps
    criteria: {healthy: value <= 12, failed: value > 30}

policies:
  # Counters only rise, so the retries read the latest step, which can get better.
  - id: fix_the_call
    when: step.failed
    action: {type: retry, target: support_agent, command: READ_THE_ERROR}
    attempts: 2
    wait: 30s
    priority: 1
    then: hand_to_a_person
  - id: widen_the_search
    when: step.empty
    action: {type: retry, target: support_agent, command: WIDEN_SEARCH}
    wait: 30s
    then: nothing
  - id: going_in_circles
    when: repeated_calls.unhealthy
    action: {type: alert}
  - id: hand_to_a_person
    when: tool_errors.failed or repeated_calls.failed or effort.failed
    action: {type: takeover}
