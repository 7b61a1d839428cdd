"""The scope file, validated and compiled."""
