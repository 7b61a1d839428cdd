version: 1
tests:
  - name: a good run is verified, and nobody is bothered
    timeline:
      - {type: start}
      - {at: 3m, state: sources_confirmed, value: 0.95}
      - {at: 4m, state: viewpoints, value: 3}
      - expect: {stages: {research: done, writing: started, editing: waiting}}
      - {at: 6m, state: outline_quality, value: 0.85}
      - {at: 12m, state: draft_words, value: 820}
      - {at: 14m, state: open_queries, value: 0}
      - {at: 15m, type: end, outcome: success}
      - expect: {run: ended, verified: true, score: 0.7, actions: []}

  - name: a weak outline is mended by a retry
    timeline:
      - {state: sources_confirmed, value: 0.95}
      - {state: viewpoints, value: 2}
      - {at: 1m, state: outline_quality, value: 0.6}
      - expect:
          states: {outline_quality: degraded}
          score: 0.6
          risk: elevated
          causes: [outline_quality]
          actions: [{policy: rework_outline, target: outliner, parameters: {focus: structure}}]
      - {at: 2m, state: outline_quality, value: 0.8}
      - expect: {risk: low, actions: [], resolved: [{policy: rework_outline, reason: recovered}]}

  - name: an outline that never improves climbs the whole ladder
    timeline:
      - {state: sources_confirmed, value: 0.95}
      - {state: viewpoints, value: 2}
      - {at: 1m, state: outline_quality, value: 0.5}
      - at: 7m
        expect:
          run: paused
          mode: brief
          actions:
            - {policy: rework_outline, at: 1m}
            - {policy: rework_outline, at: 3m, parameters: {model: stronger}}
            - {policy: write_a_brief, at: 5m}
            - {policy: call_editor, at: 7m, type: takeover}

  - name: weak sources are the cause, so the outline is not reworked yet
    timeline:
      - {state: sources_confirmed, value: 0.7}
      - {state: viewpoints, value: 2}
      - {at: 1m, state: outline_quality, value: 0.5}
      - expect:
          causes: [sources_confirmed]
          states: {outline_quality: {status: degraded, blocked: true}}
          actions: [find_sources]
          held: [{policy: rework_outline, reason: upstream}]

  - name: when research runs late, a brief with one viewpoint will do
    timeline:
      - {state: sources_confirmed, value: 0.95}
      - {state: viewpoints, value: 1}
      - at: 8m
        expect: {states: {viewpoints: degraded}, actions: []}
      - at: 8m1s
        expect: {actions: [write_a_brief], mode: brief, states: {viewpoints: healthy}, stages: {research: done}}

  - name: an agent cannot grade its own outline
    timeline:
      - {type: start}
      - {state: outline_quality, value: 1, agent: outliner}
      - expect: {rejected: 1, states: {outline_quality: pending}}

  - name: success that skipped the copy editor is not verified
    timeline:
      - {state: sources_confirmed, value: 0.95}
      - {state: viewpoints, value: 2}
      - {state: outline_quality, value: 0.9}
      - {state: draft_words, value: 700}
      - {type: end, outcome: success}
      - expect: {outcome: success, verified: false}

  - name: a judge that is down alerts the newsroom, and the outliner is not retried for an outline that it has replaced
    timeline:
      - {state: sources_confirmed, value: 0.95}
      - {state: viewpoints, value: 2}
      - {at: 1m, state: outline_quality, value: 0.6}
      - {at: 2m, type: handoff, edge: outline_to_writer, agent: outliner}
      - at: 14m
        expect:
          states: {outline_quality: pending}
          actions: [{policy: rework_outline, at: 1m}, {command: observer_late, at: 4m}]
