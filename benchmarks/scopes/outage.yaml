version: 1
scope: outage
description: A dead tool pauses every run that needs it.

states:
  search: {criteria: {healthy: value}}

policies:
  - {id: call, when: search.failed, action: {type: takeover}}
