import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import NOISE, images, noise_images
from sklearn.pipeline import make_pipeline

from skfractal import ImageNormalizer, Lacunarity, Picture
from skfractal._images.picture import View, viewed
from skfractal._images.resampling import resample

IMAGE = noise_images(1)[0]


def at(*micrometres):
    return [Picture(IMAGE, pixel_size=np.multiply(size, 1e-6)) for size in micrometres]


def as_measured(picture, **parameters):
    seen = []
    Lacunarity(r=1, preprocess=lambda x: seen.append(x) or x, **parameters).fit([picture])
    return seen[0]


@pytest.mark.parametrize("model", [Lacunarity(), make_pipeline(ImageNormalizer(), Lacunarity())])
def test_a_model_of_one_size_refuses_another(model, tmp_path):
    paths = [tmp_path / "fine.tif", tmp_path / "coarse.tif"]
    for path, per_micrometre in zip(paths, (4, 2), strict=True):
        resolution = per_micrometre, per_micrometre
        tifffile.imwrite(path, IMAGE, imagej=True, resolution=resolution, metadata={"unit": "um"})
    model.fit(paths[:1]).transform([IMAGE, *at(0.252), Picture(paths[1], pixel_size=0.25e-6)])
    for other in (paths[1], *at(0.2, (0.275, 0.25))):
        with pytest.raises(ValueError, match=r"Image 0.*µm.*training images was 0\.25 µm"):
            model.transform([other])


def test_a_model_of_a_mixture_accepts_that_mixture():
    extractor = Lacunarity().fit(at(1, 4))
    assert_allclose(extractor.pixel_size_range_, [[1e-6, 1e-6], [4e-6, 4e-6]])
    assert len(extractor.transform(at(1, 2, 4))) == 3
    with pytest.raises(ValueError, match="1 µm to 4 µm"):
        extractor.transform(at(8))
    assert len(extractor.fit(at(8)).transform(at(8))) == 1


@pytest.mark.parametrize(
    ("X", "message"), [(at(1, 3), "too coarse"), ([*at(1), IMAGE], "not state")]
)
def test_what_cannot_be_resampled_is_refused(X, message):
    with pytest.raises(ValueError, match=f"Image 1.*{message}"):
        Lacunarity(pixel_size=2e-6).fit(X)


@pytest.mark.parametrize("size", [0, -1, np.nan, "1 µm", (1, 0)])
def test_a_bad_pixel_size_is_refused(size):
    with pytest.raises(ValueError, match="pixel_size"):
        Picture(IMAGE, pixel_size=size)


def waves(height, width, period):
    y, x = (
        np.arange(round(300 / size))[:, np.newaxis] * size + size / 2 for size in (height, width)
    )
    return 3 + np.sin(2 * np.pi * y / period) + np.cos(2 * np.pi * x.T / period)


@pytest.mark.parametrize("size", [(1, 1), (0.6, 1.5), (3, 1)])
def test_any_finer_picture_of_a_scene_becomes_the_coarse_one(size):
    found = as_measured(Picture(waves(*size, period=40), pixel_size=size), pixel_size=3)
    assert_allclose(found[3:-3, 3:-3], waves(3, 3, period=40)[3:-3, 3:-3], atol=0.02)


@pytest.mark.parametrize("period", [2.3, 3.1, 4])
def test_detail_too_fine_for_the_new_pixels_does_not_alias(period):
    found = as_measured(Picture(waves(1, 1, period), pixel_size=1), pixel_size=3)
    assert found[3:-3, 3:-3].std() < 0.02


def literal_weights(length, zoom):
    centres = (np.arange(int(length * zoom + 1e-6)) + 0.5) / zoom
    x = (np.arange(length) + 0.5 - centres[:, np.newaxis]) * min(zoom, 1)
    weights = np.where(abs(x) < 3, np.sinc(x) * np.sinc(x / 3), 0)
    return weights / weights.sum(axis=1, keepdims=True)


@given(images(most=90), *[st.sampled_from([0.3, 0.5, 0.77, 1, 1.4])] * 2)
def test_resampling_follows_the_definition(image, down, across):
    rows, columns = map(literal_weights, image.shape, (down, across))
    share = rows @ ~np.ma.getmaskarray(image) @ columns.T
    expected = (rows @ np.ma.filled(image, 0) @ columns.T / share.clip(0.1)).clip(
        image.min(), image.max()
    )
    found = resample(image, (down, across))
    assert found.dtype == image.dtype
    assert_array_equal(
        np.ma.getmaskarray(found)[abs(share - 0.5) > 1e-5], share[abs(share - 0.5) > 1e-5] < 0.5
    )
    tolerance = 0.55 if image.dtype.kind == "u" else 1e-6
    assert abs(found - expected).max() < tolerance


def test_a_thin_line_survives_and_a_volume_is_resampled():
    assert_array_equal(resample(np.eye(40, dtype=bool), (0.25, 0.25)), np.eye(10))
    ramp = np.indices((24, 24, 24)).sum(axis=0) + 1.5
    expected = 2 * np.indices((12, 12, 12)).sum(axis=0) + 3
    inner = np.s_[3:-3, 3:-3, 3:-3]
    assert_allclose(resample(ramp, (0.5,) * 3)[inner], expected[inner])


def test_a_view_is_a_zoomed_tile_at_the_stated_size():
    extractor = Lacunarity(r=[2, 4]).fit([Picture(NOISE, pixel_size=1e-6)])
    view = viewed(Picture(NOISE, pixel_size=1e-6), View((0.5, 1.0), (0.0, 0.5, 0.5, 1.0)))
    expected = extractor.transform([resample(NOISE[:128, 128:], (0.5, 1))])
    assert_array_equal(extractor.transform([view]), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um", "spacing": 2}},
        {
            "ome": True,
            "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
            | {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"},
        },
    ],
)
def test_a_volume_states_the_spacing_of_its_slices(options, tmp_path):
    volume, path = noise_images(10), tmp_path / "volume.tif"
    tifffile.imwrite(path, volume, **options | {"metadata": options["metadata"] | {"axes": "ZYX"}})
    with pytest.raises(ValueError, match=r"its voxels are 2 × 0\.5 × 0\.5 µm"):
        Lacunarity(ndim=3).fit([path])
    stated = Picture(volume, pixel_size=(2e-6, 5e-7, 5e-7))
    assert_allclose(*Lacunarity(ndim=3, pixel_size=2e-6).fit_transform([path, stated]))


def test_a_volume_of_long_voxels_is_resampled_or_refused():
    volume = Picture(noise_images(8, (32, 32)), pixel_size=(4e-6, 1e-6, 1e-6))
    with pytest.raises(ValueError, match=r"Image 0: its voxels are 4 × 1 × 1 µm.*pixel_size=4e-06"):
        Lacunarity([4], ndim=3).fit([volume])
    assert Lacunarity([4], ndim=3, pixel_size=4e-6).fit([volume]).image_side_ == 8
