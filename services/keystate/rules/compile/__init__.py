"""From validated sections to the model that the engine reads."""
