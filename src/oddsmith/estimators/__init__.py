"""scikit-learn's conventions, over the rooms that do the arithmetic."""
