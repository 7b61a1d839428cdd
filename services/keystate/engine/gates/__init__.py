"""What an agent must ask first: handoffs, effects and approvals. Commitments are kept here too."""
