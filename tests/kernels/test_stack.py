import numpy as np
import pytest
from PIL import Image
from samples import noise_images

from skfractal import Lacunarity
from skfractal._kernels.brightness import brightness
from skfractal._kernels.stack import Stack, check_pixel_count


def test_the_quick_way_to_grey_is_exactly_the_rule():
    colour = noise_images(2, (31, 45, 3))
    assert np.array_equal(Stack(colour, n_bands=3).grey().pixels, brightness(colour))


def test_a_huge_page_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (16_385, 16_384)).save(path := tmp_path / "blank.png", compress_level=1)
    with pytest.raises(ValueError, match="past the limit of 268,435,456"):
        Lacunarity().fit_transform([path])


def test_sides_of_32_bits_do_not_overflow_the_limit():
    with pytest.raises(ValueError, match="past the limit"):
        check_pixel_count(np.int32(2**16), np.int32(2**16))
