version: 1
tests:
  - name: a smooth chat causes nothing, and a silent thought is not an empty result
    timeline:
      - {type: step, agent: support_agent, name: get_user, input: {id: 7}, output: {tier: gold}}
      - {at: 5s, type: step, agent: support_agent, name: think, input: which fare, output: ""}
      - {at: 9s, type: end, outcome: success}
      - expect: {verified: true, counters: {steps: 2, empties: 0}, actions: []}

  - name: a failed call is retried, and a good one settles it
    timeline:
      - {type: step, agent: support_agent, name: book, input: {paid: 255}, error: the total is 305}
      - expect: {actions: [{policy: fix_the_call, target: support_agent}]}
      - {at: 10s, type: step, agent: support_agent, name: book, input: {paid: 305}, output: {booked: true}}
      - expect: {resolved: [fix_the_call], risk: low}

  - name: a search without results is widened once
    timeline:
      - {type: step, agent: support_agent, name: search_flights, input: {direct: true}, output: []}
      - at: 5m
        expect: {actions: [widen_the_search], run: live}

  - name: a rate limit is waited out
    timeline:
      - {type: step, agent: support_agent, name: search_flights, error: {kind: tool_error, retry_after: 20s}}
      - expect: {actions: [], held: [{policy: fix_the_call, reason: retry_after}]}
      - at: 20s
        expect: {actions: [fix_the_call]}

  - name: a refusal is not retried, but goes to a person
    timeline:
      - {type: step, agent: support_agent, name: reply, error: {kind: refusal}}
      - expect: {actions: [hand_to_a_person], run: paused}

  - name: the same call again warns, and four of them stop the agent
    timeline:
      - &lookup {type: step, agent: support_agent, name: get_booking, input: {id: X1}, output: {seat: 4A}}
      - {<<: *lookup, at: 5s}
      - expect: {states: {repeated_calls: degraded}, actions: [going_in_circles]}
      - {<<: *lookup, at: 10s, repeat: 2, every: 5s}
      - expect: {causes: [repeated_calls], actions: [hand_to_a_person]}
