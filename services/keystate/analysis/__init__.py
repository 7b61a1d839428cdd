"""Rule tests, backtests and reports, on top of replay."""
