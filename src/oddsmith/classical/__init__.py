"""What maximum likelihood needs beyond a solver: rank, separation, Firth's prior, robust errors."""
