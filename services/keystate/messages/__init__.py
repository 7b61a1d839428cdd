"""Events in, records out: the one definition that every other layer, and `schemas/`, is built on."""
