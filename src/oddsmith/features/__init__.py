"""From a user's table to a design: column kinds, levels, formula terms and bases."""
