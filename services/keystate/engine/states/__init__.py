"""The evaluator, which judges each state, and the aggregator, which rolls states up into scores."""
