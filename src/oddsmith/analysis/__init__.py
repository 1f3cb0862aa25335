"""What is asked of a fitted model: its summary, tests, effects and diagnostics."""
