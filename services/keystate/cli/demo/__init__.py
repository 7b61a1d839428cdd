"""What `keystate demo` shows: a scope, scripted agents, and a server for them."""
