"""The kernels of ``FractalFeatures``: edges, ridges, spots and colour, octave by octave.

``scan`` turns images into ``octaves``, which are measured in 4 × 4 ``blocks`` and added up over
regions by ``pooling``. The three families of columns are ``averages``, ``structure`` and
``colour``. Each has ``measure`` for the pixels, and ``names`` and ``values`` for its columns.
"""
