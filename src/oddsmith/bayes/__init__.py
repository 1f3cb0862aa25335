"""Priors, the Gaussian posterior, Laplace's method, expectation propagation and the evidence."""
