"""Samples and populations: how they are described, read and aligned with each other."""
