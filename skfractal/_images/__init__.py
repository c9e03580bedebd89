"""From whatever X is to stacks of checked pixels, and from those to rows."""
