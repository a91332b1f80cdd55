"""Solvers and samplers: arrays in, arrays out. Other plugins may build on them."""
