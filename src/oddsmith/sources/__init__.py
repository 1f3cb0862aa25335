"""Where rows are, how they are read in blocks, and the sweep over them."""
