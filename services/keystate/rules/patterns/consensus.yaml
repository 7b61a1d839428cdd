version: 1
description: Several agents answer one question. If too few agree, they vote again, and then a person decides.

parameters:
  name: {default: consensus, description: The state on which the voters report their answers.}
  voters: {description: The agents that vote.}
  quorum: {optional: true, description: How many answers to wait for; without it all of them.}
  agreement: {default: 0.66, description: The least share of voters that must give the same answer.}
  target: {optional: true, description: The agent that runs the vote.}
  attempts: {default: 1, description: How often to vote again.}
  wait: {default: 1m, description: The time that each new vote gets.}
  escalate: {default: takeover, description: "What to do without agreement: takeover, abort or alert."}

states:
  ${name}:
    description: The share of voters that gave the most common answer.
    producer: ${voters}
    combine: agreement
    quorum: ${quorum}
    criteria:
      healthy: value >= ${agreement}
    score: value

policies:
  - id: ${name}_retry
    description: The voters disagree, or have not all answered in time.
    when: ${name}.unhealthy
    action:
      type: retry
      target: ${target}
      command: VOTE_AGAIN
    attempts: ${attempts}
    wait: ${wait}
    then: ${name}_escalate
  - id: ${name}_escalate
    description: Voting again did not bring agreement.
    action:
      type: ${escalate}
