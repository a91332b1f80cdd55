"""Estimates, their variance and their intervals."""
