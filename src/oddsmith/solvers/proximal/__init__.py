"""Proximal Newton along a path of rates, for the lasso, the elastic net and whole terms."""
