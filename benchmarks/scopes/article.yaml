# rules/article.yaml without what the first release cannot load, so that both judge the same rules.
version: 1
scope: article
description: A well-sourced, balanced article of about 800 words, within half an hour.
owner: newsroom
deadline: 30m

states:
  sources_confirmed:
    description: The share of key claims that two independent sources back.
    producer: fact_checker
    schema: {type: number, minimum: 0, maximum: 1}
    criteria: {healthy: value >= 0.9, failed: value < 0.5}
    score: value
  viewpoints:
    description: How many opposing views were found. A brief can do with one.
    producer: researcher
    schema: {type: integer, minimum: 0}
    criteria:
      healthy: value >= (1 if run.mode == "brief" else 2)
      failed: value == 0
  outline_quality:
    description: The outline's structure, as scored by an agent that did not write it.
    producer: outline_judge
    schema: {type: number, minimum: 0, maximum: 1}
    criteria: {healthy: value >= 0.7, failed: value < 0.4}
    score: value
    dependencies: [sources_confirmed, viewpoints]
  draft_words:
    description: The length of the draft.
    producer: writer
    schema: {type: integer, minimum: 0}
    criteria:
      healthy: (250 if run.mode == "brief" else 600) <= value <= 1000
      failed: value < 150
    dependencies: [outline_quality]
  open_queries:
    description: Details that the copy editor could not confirm.
    producer: copy_editor
    schema: {type: integer, minimum: 0}
    criteria: {healthy: value == 0, failed: value > 5}

stages:
  research: {states: [sources_confirmed, viewpoints], budget: 10m}
  writing: {states: [outline_quality, draft_words], budget: 15m}
  editing: {states: [open_queries], budget: 5m}

# The weakest stage sets the score. Running out of time can pull it down to 0.4, which is elevated and not critical.
score: min(research.score, writing.score, editing.score, weighted(run.slack, 0.6))

policies:
  - id: find_sources
    when: sources_confirmed.degraded
    action: {type: retry, target: researcher, command: FIND_SOURCES}
    attempts: 2
    wait: 2m
    then: call_editor
  - id: rework_outline
    description: The second try differs from the first, or it would fail in the same way.
    when: outline_quality.degraded or outline_quality.failed
    action: {type: retry, target: outliner, command: REWORK}
    attempts:
      - parameters: {focus: structure}
      - parameters: {model: stronger}
    wait: 2m
    then: write_a_brief
  - id: write_a_brief
    description: Something short and on time is better than nothing.
    when: min(research.slack, writing.slack) < 0.2
    action: {type: downgrade, target: orchestrator, command: WRITE_BRIEF, mode: brief}
    wait: 2m
    then: call_editor
  - id: query_details
    when: open_queries.degraded
    action: {type: alert}
  - id: call_editor
    when: run.risk == "critical" or run.slack == 0
    action: {type: takeover}
