"""A block of Φ and its products. Column 0 is always the intercept; centring is implicit."""

from oddsmith.designs.arrow import Arrow
from oddsmith.designs.base import Design, Explicit
from oddsmith.designs.dense import Columns, Dense, Filled, Subset
from oddsmith.designs.layout import Layout, Role
from oddsmith.designs.rows import Rows
from oddsmith.designs.sparse import Entries, Mixed, Shifted

__all__ = [
    "Arrow",
    "Columns",
    "Dense",
    "Design",
    "Entries",
    "Explicit",
    "Filled",
    "Layout",
    "Mixed",
    "Role",
    "Rows",
    "Shifted",
    "Subset",
]
