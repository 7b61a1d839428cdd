"""The cluster's topics, and the messages that each carries."""
