"""Fitting under `Lasso`: its coordinates, the path, and the choice of a rate."""
