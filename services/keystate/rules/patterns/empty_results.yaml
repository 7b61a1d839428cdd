version: 1
description: Retries a step that succeeded with nothing in it, before the agent builds on the gap.

parameters:
  name: {default: empty, description: The start of the ids that the pattern adds.}
  tools: {optional: true, list: true, description: The tools that should return something; without it all of them.}
  target: {optional: true, description: The agent to instruct.}
  attempts: {default: 2, description: How often to ask it to look again.}
  wait: {default: 30s, description: The time that each request gets to work.}
  limit: {default: 5, description: The number of empty results in a run at which to escalate.}
  escalate: {default: alert, description: "How to escalate: alert, takeover or abort."}

policies:
  - id: ${name}_retry
    description: The latest step gave no error and no result.
    when:
      first_given:
        - step.empty and step.name in ${tools}
        - step.empty
    action:
      type: retry
      target: ${target}
      command: BROADEN_SEARCH
    attempts: ${attempts}
    wait: ${wait}
    then: ${name}_escalate
  - id: ${name}_escalate
    description: Steps keep coming back empty.
    when:
      first_given:
        - sum(coalesce(run.empties_by_tool[tool], 0) for tool in ${tools}) >= ${limit}
        - run.empties >= ${limit}
    action:
      type: ${escalate}
