version: 1
scope: job
description: The job, with each state scored by its value, and a policy.

states:
  relevance: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m, score: value}
  grounding: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m, score: value}
  coverage: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m, score: value}
  tone: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m, score: value}

score: mean(relevance.score, grounding.score, coverage.score, tone.score)

policies:
  - {id: low_score, when: run.score < 0.5, action: {type: alert}}
