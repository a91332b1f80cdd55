"""Multilevel regression on cells: one description of a model, and two samplers for it.

`fast` has the outline of its sampler, and `nuts` builds the same model in PyMC.
"""
