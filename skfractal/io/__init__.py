"""Read images as microscopes save them."""

from skfractal.io._data_bar import DataBar
from skfractal.io._read import find_data_bar, read_image, read_pixel_size

__all__ = ["DataBar", "find_data_bar", "read_image", "read_pixel_size"]
