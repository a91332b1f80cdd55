"""`--within`: each group is adjusted to its own targets, and the groups are then mixed."""
