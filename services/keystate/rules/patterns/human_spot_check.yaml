version: 1
description: Asks a person to look at a run while it goes on, and stops it if they find fault.

parameters:
  name: {default: spot_check, description: The state on which the person reports true or false.}
  when: {default: run.risk != 'low', description: Which runs to look at.}
  reviewers: {optional: true, description: Who may report the result; without it anyone.}
  target: {optional: true, description: Who is asked; without it the scope's owner.}
  escalate: {default: takeover, description: "What to do if they find fault: takeover, abort or alert."}

states:
  ${name}:
    description: Whether a person who looked at the run found it sound.
    producer: ${reviewers}
    schema: {type: boolean}
    criteria: {healthy: value}
    optional: true

policies:
  - id: ${name}_request
    description: A person should look at this run, and report true or false on ${name}.
    when: (${when}) and ${name}.status == 'pending'
    action:
      type: alert
      target: ${target}
      command: SPOT_CHECK
  - id: ${name}_escalate
    description: A person looked at the run and found fault.
    when: ${name}.failed
    action:
      type: ${escalate}
