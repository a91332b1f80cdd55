"""A model's prediction for each row of the population."""
