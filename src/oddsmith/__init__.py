"""Bayesian linear classification and GLMs."""
