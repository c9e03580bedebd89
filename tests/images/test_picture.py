"""Pictures, regions, bands and bad images."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import tifffile
from extractors import every_extractor
from numpy.testing import assert_allclose, assert_array_equal
from samples import NOISE, noise_images, saved
from sklearn.model_selection import cross_val_predict

import skfractal as sf
from skfractal import GeneralizedDimensions, Lacunarity, Picture

STACK = noise_images(6)
DISC = np.hypot(*np.ogrid[-20:20, -24:24]) < 18
BANDS = np.moveaxis(noise_images(8), 0, -1)


def rows(X, **parameters):
    return Lacunarity(r=[2, 4], **parameters).fit_transform(X)


def test_a_picture_reads_nothing_until_it_is_measured():
    picture = pickle.loads(pickle.dumps(Picture("absent.tif", pixel_size=1e-6, region="mask.png")))
    assert repr(picture) == "Picture('absent.tif', pixel_size=1e-06, region='mask.png')"
    with pytest.raises(FileNotFoundError, match=r"Image 0 \(absent\.tif\)"):
        rows([picture])


def test_an_open_file_may_be_closed_and_keeps_its_position(tmp_path):
    (path,) = saved(STACK[:1], tmp_path)
    with path.open("rb") as file:
        file.seek(5)
        picture = Picture(file)
        assert file.tell() == 5
    assert_array_equal(rows([pickle.loads(pickle.dumps(picture))]), rows(STACK[:1]))
    with path.open() as file, pytest.raises(ValueError, match='"rb"'):
        Picture(file)


def test_pictures_survive_splitting_in_a_column():
    pictures = [Picture(image, pixel_size=1e-6, region=DISC) for image in STACK]
    model = sf.make_fractal_pipeline().set_params(features=Lacunarity(r=[2, 4]))
    masked = np.ma.array(STACK, mask=np.broadcast_to(~DISC, STACK.shape))
    found = cross_val_predict(model, pd.DataFrame({"image": pictures}), np.arange(6.0), cv=2)
    assert_array_equal(found, cross_val_predict(model, masked, np.arange(6.0), cv=2))


@pytest.mark.parametrize("form", ["bool", "labels", "png", "bytes", "white is zero", "rgb"])
def test_a_region_is_a_mask_in_any_form(form, tmp_path):
    (png,) = saved([DISC], tmp_path)
    tifffile.imwrite(tmp_path / "imagej.tif", DISC * np.uint8(255), photometric="miniswhite")
    region = {
        "bool": DISC,
        "labels": DISC * 7,
        "png": png,
        "bytes": io.BytesIO(png.read_bytes()),
        "white is zero": tmp_path / "imagej.tif",
        "rgb": np.dstack([DISC * 0, DISC * 200, DISC * 0]),
    }[form]
    expected = rows([np.ma.array(STACK[0], mask=~DISC)])
    assert_array_equal(rows([Picture(STACK[0], region=region)]), expected)


def test_a_region_may_be_drawn_before_or_after_the_crop(tmp_path):
    (path,) = saved(STACK[:1], tmp_path)
    found = rows([Picture(path, region=DISC), Picture(path, region=DISC[:-6])], crop=6)
    assert_array_equal(found, rows([Picture(STACK[0, :-6], region=DISC[:-6])] * 2))


@pytest.mark.parametrize(
    ("region", "message"), [(DISC.T, r"region has shape \(48, 40\)"), (DISC * 0, "region is empty")]
)
def test_a_bad_region_is_named(region, message):
    with pytest.raises(ValueError, match=f"Image 1.*{message}"):
        rows([STACK[0], Picture(STACK[0], region=region)])


@every_extractor
def test_default_sizes_fit_what_is_visible(extractor):
    image = noise_images(1, (512, 512))[0]
    discs = [
        np.hypot(*np.ogrid[-y : 512 - y, -x : 512 - x]) < 40 for y, x in [(256, 256), (90, 333)]
    ]
    for region in (*discs, discs[0] | discs[1]):
        assert np.isfinite(extractor().fit_transform([Picture(image, region=region)])).all()


def test_scattered_hidden_pixels_leave_the_sizes_alone():
    assert Lacunarity().fit([np.ma.masked_less(NOISE, 80)]).r_.max() == 64


@every_extractor
def test_a_thumbnail_is_named_rather_than_shrinking_every_image(extractor):
    with pytest.raises(ValueError, match=r"Image 3: it shows only 30 pixels"):
        extractor().fit([NOISE] * 3 + [NOISE[:30, :30]] + [NOISE] * 5)
    mixture = [NOISE[:side, :side] for side in (40, 64, 100, 128, 200, 256)]
    assert len(extractor().fit_transform(mixture)) == 6


@pytest.mark.parametrize("n_bands", [2, 4, 8])
@pytest.mark.parametrize("as_file", [False, True])
def test_bands_are_never_dropped_unasked(n_bands, as_file, tmp_path):
    image = BANDS[..., :n_bands]
    if as_file:
        extra = {"photometric": "minisblack", "extrasamples": [0] * (n_bands - 1)}
        tifffile.imwrite(tmp_path / "bands.tif", image, planarconfig="contig", **extra)
        image = tmp_path / "bands.tif"
    with pytest.raises(ValueError, match=f"Image 0.*{n_bands} bands.*preprocess"):
        rows([image], channel_axis=-1)
    picked = rows([image], channel_axis=-1, preprocess=lambda bands: bands[..., -1])
    assert_array_equal(picked, rows([BANDS[..., n_bands - 1]]))


@pytest.mark.parametrize("axis", [0, 1, -3])
def test_preprocess_gets_the_channels_last_wherever_they_were(axis):
    X = np.moveaxis(BANDS, -1, 0)[np.newaxis]
    found = rows(X, channel_axis=axis, preprocess=lambda bands: bands[..., 5])
    assert_array_equal(found, rows([BANDS[..., 5]]))


def test_a_dim_colour_file_equals_its_array(tmp_path):
    dim = BANDS[..., :3] // 32
    found = GeneralizedDimensions().fit_transform([*saved([dim], tmp_path), dim, dim / 7])
    assert_allclose(found, found[[0, 0, 0]], atol=1e-10)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_bad_images_can_give_nan_and_one_warning(n_jobs, tmp_path):
    X = [STACK[0], tmp_path / "absent.png", STACK[0] * 0, None, STACK[1], STACK[2] * np.nan]
    extractor = Lacunarity(on_error="nan", n_jobs=n_jobs)
    for method in (extractor.fit_transform, extractor.transform):
        with pytest.warns(sf.BadImageWarning, match=r"(?s)4 of 6.*absent\.png.*no mass") as caught:
            found = method(X)
        assert [list(warning.message.causes) for warning in caught] == [[1, 2, 3, 5]]
        assert np.isnan(found[[1, 2, 3, 5]]).all()
        assert_array_equal(found[[0, 4]], Lacunarity().fit_transform(STACK[:2]))


def test_fit_needs_one_sound_image_even_if_bad_ones_are_skipped():
    with pytest.raises(FileNotFoundError, match="Image 0"):
        Lacunarity(on_error="nan").fit(["absent.png"])


def test_several_tiny_thumbnails_are_named_too():
    with pytest.raises(ValueError, match=r"Image 6: it shows only 30 pixels"):
        Lacunarity().fit([NOISE] * 6 + [NOISE[:30, :30]] * 2)


@pytest.mark.parametrize("n_bands", [1, 2, 4])
def test_preprocess_sees_every_channel_of_an_array(n_bands):
    image = BANDS[..., :n_bands].copy()
    image[..., -1] = 255
    extractor = Lacunarity(preprocess=lambda x: x[..., n_bands - 1])
    assert_allclose(extractor.fit_transform([image]), 1)


def test_a_stored_model_reads_as_its_release_did(tmp_path):
    def stored(**parameters):
        fitted, old = Lacunarity(**parameters).fit(STACK), Lacunarity.__new__(Lacunarity)
        old.__setstate__(vars(fitted))
        return old

    grey, path = BANDS[..., 0], tmp_path / "bands.tif"
    tifffile.imwrite(path, BANDS, photometric="minisblack", planarconfig="contig")
    expected = stored().transform([grey])
    assert_array_equal(stored().transform([path]), expected)
    assert_array_equal(stored().transform([BANDS[..., :2]]), expected)
    unmasked = stored(preprocess=np.asarray).transform([np.ma.array(grey, mask=DISC)])
    assert_array_equal(unmasked, expected)


def test_the_batches_of_a_loader_are_not_taken_for_colour_images():
    class Loader(list):
        batch_sampler = ()

    with pytest.raises(ValueError, match="DataLoader"):
        Lacunarity().fit(Loader([STACK[:3], STACK[3:]]))


def test_a_subclass_transforms_its_training_images_too():
    class Logarithm(Lacunarity):
        def transform(self, X):
            return np.log(super().transform(X))

    assert_array_equal(Logarithm().fit_transform(STACK), np.log(Lacunarity().fit_transform(STACK)))


@pytest.mark.parametrize("wrap", [bytes, bytearray, io.BytesIO, Picture])
def test_bytes_never_name_a_file(wrap, tmp_path):
    (path,) = saved(STACK[:1], tmp_path)
    with pytest.raises(ValueError, match="not a TIFF, PNG"):
        Lacunarity().fit([wrap(bytes(path))])
    with pytest.raises(ValueError, match="not a TIFF, PNG"):
        Lacunarity().fit([Picture(STACK[0], region=bytes(path))])


def test_one_image_with_its_channels_first_is_not_three_grey_ones():
    colour = noise_images(12).reshape(4, 3, 40, 48)
    extractor = sf.FractalFeatures().fit(colour)
    with pytest.raises(ValueError, match=r"Pass one image as \[image\]"):
        extractor.transform(colour[0])
    assert len(extractor.transform(list(colour[0]))) == 3
