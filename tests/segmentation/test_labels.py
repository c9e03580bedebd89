"""Label files, as annotation tools save them."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

from skfractal import FractalSegmenter
from skfractal._raster import Raster
from skfractal.segmentation._labels import LabelImages

FIELD = gaussian_filter(np.random.default_rng(0).normal(size=(96, 112)), 6)
LABELS = (np.quantile(FIELD, 0.7) < FIELD).astype(np.uint8)
IMAGE = (np.random.default_rng(1).normal(90 + 70 * LABELS, 12)).astype(np.uint8)
BORDER = abs(FIELD - np.quantile(FIELD, 0.7)) < 0.003
BLACK, RED, GREEN = (0, 0, 0), (128, 0, 0), (0, 128, 0)


def indexed(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def saved(image, path, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def read(*y, unlabelled=-1, names=None):
    """Return the names of the classes, and the label images with -1 for all else."""
    labels, raster = LabelImages(y, len(y), unlabelled, {}), Raster(IMAGE)
    areas = labels.settle_legend([labels.count_marks(k, raster) for k in range(len(y))])
    names = labels.name_classes(set().union(*areas), names)
    found = np.array([labels.read(k, raster) for k in range(len(y))])
    return names, np.where(np.isin(found, list(names)), found, -1)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp"])
def test_255_beside_numbered_classes_is_void(tmp_path, suffix):
    with_void = np.where(BORDER, 255, LABELS)
    voc = indexed(with_void, [BLACK, RED, *[GREEN] * 253, (224, 224, 192)])
    for source in (saved(voc, tmp_path / f"voc.{suffix}"), voc, with_void):
        names, found = read(source)
        assert names == {0: "0", 1: "1"}
        assert_array_equal(found[0], np.where(BORDER, -1, LABELS.astype(int)))
    assert list(read(with_void, names={0: "a", 1: "b", 255: "c"})[0]) == [0, 1, 255]
    assert list(read(saved(LABELS * 255, tmp_path / f"mask.{suffix}"))[0]) == [0, 255]


def test_palettes_in_another_order_go_by_colour(tmp_path):
    first = saved(indexed(LABELS, [BLACK, RED]), tmp_path / "a.png")
    second = saved(indexed(1 - LABELS, [RED, BLACK]), tmp_path / "b.png")
    names, found = read(first, second)
    assert names == {0: "#000000", 0x800000: "#800000"}
    assert_array_equal(found > 0, [LABELS] * 2)
    assert_array_equal(read(first, second, unlabelled=0)[1] >= 0, [LABELS] * 2)
    recoloured = indexed(LABELS, [BLACK, GREEN])
    assert_array_equal(read(first, recoloured, LABELS)[1], [LABELS] * 3)

    segmenter = FractalSegmenter().fit([IMAGE], [first])
    painted = np.array([BLACK, RED], np.uint8)[LABELS]
    with_void = np.where(BORDER, 255, LABELS)
    expected = segmenter.score([IMAGE], [LABELS])
    assert segmenter.score([IMAGE] * 2, [second, painted]) == expected > 0.9
    assert segmenter.score([IMAGE], [with_void]) >= expected


def test_each_painted_colour_is_a_class_and_transparent_is_unlabelled(tmp_path):
    painted = np.array([GREEN, RED], np.uint8)[LABELS]
    alpha = np.where(BORDER, 0, 255).astype(np.uint8)
    for bands, expected in ((painted, [0x8000, 0x800000]), (LABELS * 200, [0, 200])):
        layer = np.dstack([bands, alpha])
        for source in (layer, saved(layer, tmp_path / "layer.png")):
            assert_array_equal(read(source)[1][0], np.where(BORDER, -1, np.take(expected, LABELS)))
    white = np.full(painted.shape, 255, np.uint8)
    assert list(read(painted, white)[0].values()) == ["#008000", "#800000", "#ffffff"]
    with pytest.raises(ValueError, match="colours and some numbers"):
        read(painted, LABELS)
    segmenter = FractalSegmenter().fit([IMAGE], [painted])
    assert segmenter.score([IMAGE], [painted]) > 0.9
    assert segmenter.score([IMAGE], segmenter.predict([IMAGE])) == 1


@pytest.mark.parametrize("zoom", [0.5, 0.8, 2, 4])
@pytest.mark.parametrize("colours", [(0, 255), (BLACK, RED)], ids=["grey", "colour"])
def test_blended_labels_are_refused(zoom, colours):
    height, width = LABELS.shape
    small = Image.fromarray(np.array(colours, np.uint8)[LABELS])
    small = small.resize((int(width / zoom), int(height / zoom)), Image.Resampling.NEAREST)
    with pytest.raises(ValueError, match="nearest neighbour"):
        read(small.resize((width, height), Image.Resampling.BILINEAR))


def test_thin_strokes_of_many_colours_are_no_blends():
    strokes = np.zeros((*LABELS.shape, 3), np.uint8)
    strokes[10:60:10] = np.random.default_rng(0).integers(1, 256, (5, 1, 3))
    assert len(read(strokes, unlabelled=0)[0]) == 5


def test_label_files_are_read_as_images_are(tmp_path):
    tags = [(274, "H", 1, 3), (42113, "s", 0, "9")]  # upside down; 9 is no data
    tifffile.imwrite(tmp_path / "a.tif", np.where(BORDER, 9, LABELS)[::-1, ::-1], extratags=tags)
    assert_array_equal(read(tmp_path / "a.tif")[1][0], np.where(BORDER, -1, LABELS.astype(int)))
    with pytest.raises(ValueError, match="lossy"):
        read(saved(LABELS * 255, tmp_path / "a.jpg"))


def test_the_blank_around_strokes_is_not_taken_for_a_class():
    strokes = np.zeros(LABELS.shape, int)
    strokes[40:44] = LABELS[40:44] + 1
    with pytest.raises(ValueError, match="set unlabelled=0"):
        FractalSegmenter().fit([IMAGE], [strokes])
    fractions = FractalSegmenter(unlabelled=0).fit([IMAGE], [strokes]).area_fractions([IMAGE])
    assert fractions[0, 1] == pytest.approx(0.3, abs=0.02)


def test_a_large_background_with_rare_defects_is_a_class():
    defects = np.zeros(LABELS.shape, int)
    defects[10:22, 10:22], defects[60:72, 70:82] = 1, 2
    image = np.random.default_rng(0).normal(np.take([120, 40, 200], defects), 10)
    assert FractalSegmenter().fit([image], [defects]).classes_.tolist() == [0, 1, 2]
