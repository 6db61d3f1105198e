"""Loss totals, and the records that are computed from them."""
