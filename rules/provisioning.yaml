# A chain of agents that builds cloud infrastructure. It shows handoffs: what passes between agents must be well formed,
# in order, and still about the environment that the run was started for. Authority can only narrow on the way.
version: 1
scope: provisioning
description: Turns a request for a service into running infrastructure.
owner: platform
deadline: 2h
invariants: [environment, monthly_budget]

states:
  inventory_complete:
    description: Whether the list of existing networks was read to its last page, and lately.
    producer: network_agent
    schema: {type: boolean}
    criteria: {healthy: value}
    ttl: 15m

edges:
  planner_to_network:
    from: planner
    to: network_agent
    schema:
      type: object
      required: [service]
      properties:
        service: {type: string, minLength: 1}
    context: [objective]
    authority: required
  network_to_terraform:
    from: network_agent
    to: terraform_agent
    owner: networking
    runbook: https://runbooks.example.com/choosing-a-vpc
    contract_version: 2
    schema:
      type: object
      required: [vpc]
      properties:
        vpc: {type: object, required: [id, environment]}
    context: [objective, evidence]
    after: [planner_to_network]
    authority: required
    checks:
      - payload.vpc.environment == invariants.environment
      - inventory_complete.healthy

effects:
  apply:
    schema: {type: object, required: [environment, plan, monthly_cost, destroys]}
    checks:
      - intent.environment == invariants.environment
      - intent.monthly_cost <= invariants.monthly_budget
    approval:
      when: intent.destroys > 0 or invariants.environment == "production" or run.open_challenges > 0
      approvers: [sre]
    # Two runs that were given the same Terraform plan do not both apply it.
    once_per: [intent.environment, intent.plan]
    receipt:
      schema: {type: object, required: [serial, environment]}
      checks: [receipt.environment == intent.environment]
    receipt_within: 20m
    reconcile: {target: terraform_agent, attempts: 3, wait: 5m}

policies:
  - id: read_inventory_again
    when: inventory_complete.failed
    action: {type: retry, target: network_agent, command: LIST_ALL_PAGES}
    attempts: 2
    then: call_an_engineer
  - id: call_an_engineer
    when: run.denials >= 3 or run.slack == 0
    action: {type: takeover}

slo:
  target: 0.95
  window: 30d
  hops: {planner: {}, network_agent: {weight: 2}, terraform_agent: {}}
