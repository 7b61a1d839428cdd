"""A run's steps and model calls, and whether they are going round in a loop."""
