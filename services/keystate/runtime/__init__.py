"""Replay, the embedded server and the cluster: the only code that wires the other layers together."""
