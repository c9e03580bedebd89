"""From whatever X is to batches of checked pixels, and from those to rows."""
