"""What averages miss: tones, extremes, and how far edges keep their direction."""
