"""Serving the API on a socket, for the embedded server and the cluster alike."""
