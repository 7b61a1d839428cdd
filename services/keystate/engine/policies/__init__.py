"""When a policy is wanted, what holds it back, and the action that it sends."""
