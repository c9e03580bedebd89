"""The kernels of ``FractalFeatures``: edges, ridges, spots and colour, octave by octave.

``scan`` turns images into ``surfaces``, which are measured in 4 × 4 ``blocks`` and added up over
``regions``. The three families of columns are ``moments``, ``structure`` and ``colour``. Each has
``measure`` for the pass over the pixels, and ``names`` and ``values`` for its columns.
"""
