"""Bayesian additive regression trees, hard (Chipman, George and McCulloch 2010) and soft (Linero and Yang 2018).

`binning` turns predictors into small integers, `chain` samples, and `ensemble` predicts from the draws.
One set of `moves` on one kind of `rules` serves both `hard` and `soft` trees.
"""
