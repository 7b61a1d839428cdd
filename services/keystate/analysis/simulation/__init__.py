"""Made-up agents that fail and recover at stated rates, and react to what the real engine tells them."""
