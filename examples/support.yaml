version: 1
scope: support
use:
  - pattern: loop_detection
effects:
  payment:
    approval: {when: intent.amount > 100, expires: 1h}
