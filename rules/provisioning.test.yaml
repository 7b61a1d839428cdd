version: 1
tests:
  - name: a sound chain is applied without a person
    timeline:
      - &start {type: start, invariants: {environment: staging, monthly_budget: 500}}
      - &request
        type: handoff
        agent: planner
        edge: planner_to_network
        payload: {service: search}
        context: {objective: Run search in staging}
        authority: {apply: {monthly_cost: 400}}
      - &inventory {state: inventory_complete, value: true}
      - &network
        type: handoff
        agent: network_agent
        edge: network_to_terraform
        contract_version: 2
        payload: {vpc: {id: vpc-1, environment: staging}}
        context:
          objective: Run search in staging
          evidence: [3 of 3 pages read]
          claims: [{id: range_free, text: No other network uses 10.4.0.0/16}]
        authority: {apply: {monthly_cost: 200}}
      - &apply
        type: effect
        agent: terraform_agent
        effect: plan-1
        name: apply
        status: planned
        intent: {environment: staging, plan: 9f2c, monthly_cost: 120, destroys: 0}
      - {<<: *apply, status: sent}
      - {<<: *apply, at: 6m, status: confirmed, receipt: {serial: 8, environment: staging}}
      - {type: end, outcome: success}
      - expect: {gates: [allowed, allowed, allowed, allowed, allowed], verified: true, actions: []}

  - name: valid JSON that names the production network does not pass
    timeline:
      - *start
      - *request
      - *inventory
      - {<<: *network, payload: {vpc: {id: vpc-9, environment: production}}}
      - expect: {gates: [allowed, {refused: invariants.environment}]}

  - name: a network cannot be chosen out of order, or from an old inventory
    timeline:
      - *start
      - *inventory
      - *network
      - *request
      - {<<: *network, at: 16m}
      - expect: {gates: [{refused: planner_to_network}, allowed, {refused: inventory_complete}]}

  - name: the third refusal calls an engineer
    timeline:
      - *start
      - {<<: *network, repeat: 3, every: 10s}
      - expect: {run: paused, actions: [{policy: call_an_engineer, at: 20s}]}

  - name: a plan that destroys something needs an SRE, who may say no
    timeline:
      - *start
      - *request
      - *inventory
      - *network
      - {<<: *apply, intent: {environment: staging, plan: 9f2c, monthly_cost: 120, destroys: 2}}
      - {at: 10m, type: approval, effect: plan-1, decision: reject, agent: sre}
      - expect: {effects: {plan-1: denied}, actions: [approval_needed]}

  - name: no agent grants or spends more than it was granted
    timeline:
      - *start
      - *request
      - *inventory
      - {<<: *network, authority: {apply: {monthly_cost: 450}}}
      - *network
      - {<<: *apply, intent: {environment: staging, plan: 9f2c, monthly_cost: 300, destroys: 0}}
      - expect: {gates: [allowed, {refused: cannot grant 450}, allowed, {refused: up to monthly_cost 200}]}

  - name: a challenged claim sends the plan to an SRE
    timeline:
      - *start
      - *request
      - *inventory
      - *network
      - {type: challenge, agent: terraform_agent, claim: range_free, counter_evidence: vpc-7 has 10.4.8.0/24}
      - *apply
      - expect: {effects: {plan-1: planned}, actions: [approval_needed]}

  - name: a plan over the budget is refused
    timeline:
      - *start
      - {<<: *apply, intent: {environment: staging, plan: 9f2c, monthly_cost: 900, destroys: 0}}
      - expect: {gates: [{refused: monthly_budget}]}
