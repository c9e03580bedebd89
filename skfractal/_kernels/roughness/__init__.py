"""How differences of height grow with distance."""
