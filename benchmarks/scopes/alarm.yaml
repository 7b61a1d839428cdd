version: 1
scope: alarm
description: One bad reading pages someone.

states:
  quality: {criteria: {healthy: value >= 0.7}}

policies:
  - {id: page, when: quality.failed, action: {type: alert}}
