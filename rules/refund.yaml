# An agent that moves money. It shows an effect: checked, approved when large, sent once for each order,
# and confirmed only by a receipt that matches.
version: 1
scope: refund
description: Settles a customer's claim, by paying back no more than the order cost.
owner: payments
invariants: [order, order_total]

states:
  claim_valid:
    description: Whether the returns policy covers the claim.
    producer: policy_checker
    schema: {type: boolean}
    criteria: {healthy: value}
    due: 5m

edges:
  checker_to_refund:
    description: The checker says why the claim is valid, and how much may be paid back.
    from: policy_checker
    to: refund_agent
    context: [claims]

effects:
  refund:
    schema:
      type: object
      required: [order, amount]
      properties:
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    checks:
      - claim_valid.healthy
      - run.open_challenges == 0
      - intent.order == invariants.order
      # The run's other plans count too, so that a refund in slices is stopped before the first is sent.
      - intent.amount + sum(e.intent.amount for e in run.effects if e.name == "refund") <= invariants.order_total
    approval:
      when: intent.amount + sum(e.intent.amount for e in run.effects if e.name == "refund") > 100
      approvers: [finance]
      expires: 30m
    # A second run for the same order, such as for a claim that was filed twice, is refused.
    once_per: intent.order
    receipt:
      schema: {type: object, required: [id, order, amount]}
      checks: [receipt.order == intent.order, receipt.amount == intent.amount]
    receipt_within: 30s
    reconcile: {target: refund_agent, attempts: 2, wait: 1m}

policies:
  - id: try_again
    description: It is held while a refund is unsettled, so a time-out cannot become a second payment.
    when: step.failed
    action: {type: retry, target: refund_agent}
    attempts: 2
    then: hand_over
  - id: hand_over
    when: run.denials >= 3 or claim_valid.missing
    action: {type: takeover}
