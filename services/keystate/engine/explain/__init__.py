"""What people and models are told about a run."""
