"""Pictures of what the pseudo-labeller did."""
