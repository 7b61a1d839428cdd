"""Trains the learned warning: a model of which runs fail, from their steps so far."""
