"""Tables: variables, shards, placement, their gradients and their restoring."""
