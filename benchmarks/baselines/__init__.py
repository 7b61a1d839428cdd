"""What people would use instead. These import nothing of keystate, and some run in `.venv-bench`."""
