"""How the bands of an image vary together, octave by octave."""
