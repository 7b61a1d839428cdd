# The rules of `keystate demo`: an article pipeline whose budgets are seconds, where real ones would be minutes.
version: 1
scope: newsroom
description: An accurate, clear and balanced article, on time.
owner: news_desk
idle_timeout: 12h

states:
  facts_verified:
    description: Share of the core facts that two independent sources confirm.
    producer: fact_checker
    schema: {type: number, minimum: 0, maximum: 1}
    criteria: {healthy: value >= 0.9, failed: value < 0.5}
    score: value
  viewpoints:
    description: How many opposing views are covered.
    producer: opinion_analyst
    schema: {type: integer, minimum: 0}
    criteria: {healthy: value >= 2, failed: value == 0}
  outline_quality:
    description: Structure of the outline, scored by an independent observer.
    producer: outline_observer
    observes: {handoff: outline_to_writer, within: 30s, owner: copy_desk}
    schema: {type: number, minimum: 0, maximum: 1}
    criteria: {healthy: value >= 0.7, failed: value < 0.4}
    score: value
    dependencies: [facts_verified, viewpoints]
  draft_words:
    description: Length of the finished draft.
    producer: writer
    schema: {type: integer, minimum: 0}
    criteria: {healthy: 200 <= value <= 1000}
    dependencies: [outline_quality]

stages:
  research:
    states: [facts_verified, viewpoints]
    budget: 8s
  writing:
    states: [outline_quality, draft_words]
    budget: 60s

policies:
  - id: improve_outline
    when: outline_quality.degraded or outline_quality.failed
    action: {type: retry, target: outline_agent, command: OPTIMIZE}
    attempts:
      - parameters: {focus: logical_flow}
      - parameters: {model: stronger}
    wait: 10s
    then: hand_over
  - id: quick_brief
    when: research.slack < 0.62
    action: {type: downgrade, target: orchestrator, command: SWITCH_MODE, mode: quick_brief}
    wait: 10s
    then: hand_over
  - id: hand_over
    when: facts_verified.failed
    action: {type: takeover}

edges:
  outline_to_writer: {from: outline_agent, to: writer}
  writer_to_pictures:
    description: The writer orders a picture, and says how much it may cost.
    from: writer
    to: picture_agent
    authority: required

effects:
  photo_licence:
    description: Pays a photographer for the article's picture.
    checks: ["intent.amount <= invariants.photo_budget"]
    approval: {when: intent.amount > 100, expires: 8h}
    once_per: intent.picture
    receipt:
      schema: {type: object, required: [transfer]}
      checks: ["receipt.amount == intent.amount"]

slo:
  target: 0.9
  window: 7d
  hops:
    fact_checker: {weight: 2, owner: research_desk}
    opinion_analyst: {owner: research_desk}
    outline_observer: {owner: copy_desk}
    writer: {fixed: 0.99, owner: copy_desk}
