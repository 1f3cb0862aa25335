"""Constants that choose how an answer is computed. Halving or doubling one changes no result."""

SMALL_CELLS = 2**18
"""A design up to this size is written out, and needs no compiled code."""

SMALL_PASS = 1e6
"""In rough nanoseconds. Below it, converging fully costs too little to be worth saving."""

SMALL_HESSIAN = 3e7
"""The same for gathering and inverting a Hessian."""

ROUNDED_WIDTH, ROUNDED_CELLS = 512, 2**23
"""From this size, a search over a dense design is quicker by way of a 16-bit copy."""

LOOSE = 1e-3
"""The default tolerance on a large problem's summed objective."""

MANY_ROWS = 4000
"""With more predictors than this, the rows are matched again only when that would matter."""

SAMPLE_ROWS = 4000
"""The fewest rows on which the refinement of Laplace's approximation is tried."""

REMEMBERED_CELLS = 2**24
"""How many numbers the Hessians of past steps may hold, to accelerate the next."""

FEW_DRAWN_CELLS = 2**26
"""So many predictions under draws are quick enough that no shortcut is sought."""

MANY_DRAWN_CELLS = 2**28
"""Past so many, an average over rows takes fewer draws."""

FEW_RECORDS = 32
"""Up to so many dicts are encoded one by one, which is quicker than making a table of them."""

GRAM_PASSES, GRAM_CELLS = 8, 2**20
"""Past either, the lasso's coordinate descent runs on a sparse design's columns, and not on their
Hessian."""
