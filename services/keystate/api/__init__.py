"""The HTTP and gRPC faces of keystate. They are handed an event sink and a view."""
