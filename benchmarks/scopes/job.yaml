version: 1
scope: job
description: Four states with a threshold, three-in-a-row hysteresis and a TTL, rolled up to a score.

states:
  relevance: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m}
  grounding: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m}
  coverage: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m}
  tone: {criteria: {healthy: value >= 0.7}, hysteresis: {worsen: 3, recover: 3}, ttl: 10m}

score: mean(relevance.score, grounding.score, coverage.score, tone.score)
