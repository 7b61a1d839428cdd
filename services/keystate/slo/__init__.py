"""Hop budgets and burn rates, from the summaries of ended runs. Pure."""
