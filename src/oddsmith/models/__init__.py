"""Fitted models as plain records: how they are fitted, and what they predict."""
