"""What an agent must ask first: handoffs, effects, approvals and challenges. Commitments are kept here too."""
