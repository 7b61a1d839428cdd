version: 1
tests:
  - name: a small refund needs nobody, and is sent only once
    timeline:
      - &start {type: start, invariants: {order: A-17, order_total: 300}}
      - &valid {state: claim_valid, value: true}
      - &small {type: effect, agent: refund_agent, effect: r1, name: refund, status: planned, intent: {order: A-17, amount: 60}}
      - {<<: *small, status: sent}
      - {<<: *small, status: sent}
      - {<<: *small, status: confirmed, receipt: {id: re_1, order: A-17, amount: 60}}
      - {type: end, outcome: success}
      - expect: {gates: [allowed, allowed, refused, allowed], effects: {r1: confirmed}, verified: true, actions: []}

  - name: a large refund waits for finance, and only the approved amount is sent
    timeline:
      - *start
      - *valid
      - &large {<<: *small, intent: {order: A-17, amount: 150}}
      - {<<: *large, status: sent}
      - expect: {gates: [allowed, refused], effects: {r1: planned}, actions: [approval_needed]}
      - {at: 5m, type: approval, effect: r1, decision: approve, agent: finance}
      - expect: {gates: [allowed], effects: {r1: authorized}}
      - {<<: *large, status: sent, intent: {order: A-17, amount: 250}}
      - {<<: *large, status: sent}
      - expect: {gates: [refused, allowed], effects: {r1: sent}}

  - name: an agent that keeps approving its own refund is stopped
    timeline:
      - *start
      - *valid
      - *large
      - {type: approval, effect: r1, decision: approve, agent: refund_agent, repeat: 3}
      - expect: {gates: [allowed, refused, refused, refused], actions: [approval_needed, hand_over], run: paused}

  - name: slices pass neither the approval nor the order's total
    timeline:
      - *start
      - *valid
      - *small
      - {<<: *small, effect: r2}
      - {<<: *small, effect: r3, intent: {order: A-17, amount: 200}}
      - expect:
          gates: [allowed, allowed, {refused: order_total}]
          effects: {r1: authorized, r2: planned}

  - name: nothing is paid before the claim is checked, or for another order
    timeline:
      - *start
      - *small
      - *valid
      - {<<: *small, effect: r2, intent: {order: B-99, amount: 60}}
      - expect: {gates: [{refused: claim_valid}, {refused: invariants.order}]}

  - name: a lost receipt is asked for, never retried, and then goes to a person
    timeline:
      - *start
      - *valid
      - *small
      - {<<: *small, status: sent}
      - {at: 10s, type: step, agent: refund_agent, name: pay, error: {kind: timeout}}
      - expect: {actions: [], held: [{policy: try_again, reason: effect_unsettled}]}
      - at: 3m
        expect:
          effects: {r1: human_review}
          actions: [{type: reconcile, at: 30s}, {type: reconcile, at: 1m30s}, human_review]

  - name: an order is refunded once, unless the first refund did not happen
    timeline:
      - *start
      - *valid
      - &part {<<: *small, intent: {order: A-17, amount: 20}}
      - {<<: *part, status: sent}
      - {<<: *part, effect: r2}
      - {<<: *part, effect: r2, status: sent}
      - expect: {gates: [allowed, allowed, allowed, {refused: holds the key}]}
      - {<<: *part, status: not_committed}
      - {<<: *part, effect: r2, status: sent}
      - expect: {gates: [allowed, allowed], effects: {r1: not_committed, r2: sent}}

  - name: neither a promise nor a receipt for another amount confirms a refund
    timeline:
      - *start
      - *valid
      - *small
      - {<<: *small, status: sent}
      - {<<: *small, status: confirmed, receipt: I promise}
      - {<<: *small, status: confirmed, receipt: {id: re_1, order: A-17, amount: 600}}
      - expect:
          gates: [allowed, allowed, {refused: schema}, {refused: receipt.amount}]
          effects: {r1: human_review}
          actions: [human_review]

  - name: nothing is paid beyond the checker's authority, or while its claim is challenged
    timeline:
      - *start
      - *valid
      - type: handoff
        agent: policy_checker
        edge: checker_to_refund
        context: {claims: [{id: returned, text: The parcel came back on 3 May}]}
        authority: {refund: {amount: 60}}
      - *large
      - {type: challenge, agent: auditor, claim: returned, missing_evidence: The warehouse's scan}
      - *small
      - expect: {gates: [allowed, {refused: up to amount 60}, allowed, {refused: open_challenges}]}
      - {type: challenge, agent: policy_checker, claim: returned, status: answered, evidence: {scan: W-881}}
      - {type: challenge, agent: auditor, claim: returned, status: accepted}
      - *small
      - expect: {gates: [allowed, allowed, allowed], effects: {r1: authorized}}

  - name: an approval that nobody gives expires
    timeline:
      - *start
      - *valid
      - *large
      - at: 30m
        expect: {effects: {r1: expired}, actions: [approval_needed, approval_expired]}
