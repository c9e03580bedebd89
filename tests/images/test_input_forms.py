import io
import os
import tracemalloc

import dask.array
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import NOISE, noise_images, saved
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer

from skfractal import (
    BoxCountingFeatures,
    GeneralizedDimensions,
    ImageNormalizer,
    Lacunarity,
    Picture,
)

STACK = noise_images(3)


def as_memmap(folder):
    np.save(folder / "stack.npy", STACK)
    return np.load(folder / "stack.npy", mmap_mode="r")


def names(folder):
    return [str(path) for path in saved(STACK, folder)]


def with_palette(image):
    picture = Image.fromarray(255 - image).convert("P")
    picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return picture


class Tensor:
    """What the library relies on of a torch tensor that carries gradients."""

    def __init__(self, values):
        self.shape, self.dtype, self.detach = values.shape, "torch.uint8", values.view
        self.ndim = values.ndim

    def __array__(self, *_, **__):
        raise RuntimeError("it requires grad")


class DataSet:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class Loader(list):
    batch_sampler = None


FORMS = {
    "list": lambda _: list(STACK),
    "tuple": lambda _: tuple(STACK),
    "nested lists": lambda _: STACK.tolist(),
    "object array": lambda _: np.fromiter(STACK, dtype=object),
    "series of arrays": lambda _: pd.Series(list(STACK), index=[7, 3, 5]),
    "frame of arrays": lambda _: pd.DataFrame({"image": list(STACK)}),
    "one channel": lambda _: STACK[..., np.newaxis],
    "rgb": lambda _: np.stack([STACK] * 3, axis=-1),
    "rgba": lambda _: np.stack([STACK, STACK, STACK, STACK // 2], axis=-1),
    "opaque rgba": lambda _: np.stack([STACK, STACK, STACK, STACK * 0 + 255], axis=-1),
    "one channel first": lambda _: STACK[:, np.newaxis],
    "rgb first": lambda _: np.stack([STACK] * 3, axis=1),
    "tensor": lambda _: Tensor(STACK[:, np.newaxis]),
    "tensors": lambda _: [Tensor(image) for image in STACK],
    "h5py": lambda folder: h5py.File(folder / "stack.h5", "w").create_dataset("x", data=STACK),
    "zarr": lambda _: zarr.array(STACK, chunks=(1, 40, 48)),
    "dask": lambda _: dask.array.from_array(STACK, chunks=(1, 40, 48)),
    "list of dask": lambda _: list(dask.array.from_array(STACK)),
    "bytes": lambda folder: [path.read_bytes() for path in saved(STACK, folder)],
    "array of paths": lambda folder: np.array([os.fsencode(p) for p in saved(STACK, folder)]),
    "open files": lambda folder: [io.BytesIO(path.read_bytes()) for path in saved(STACK, folder)],
    "pictures": lambda folder: [Picture(STACK[0]), *map(Picture, saved(STACK, folder)[1:])],
    "frame of pictures": lambda _: pd.DataFrame({"image": [Picture(image) for image in STACK]}),
    "masked nowhere": lambda _: np.ma.array(STACK, mask=False),
    "pillow": lambda _: [with_palette(image) for image in STACK],
    "memmap": as_memmap,
    "data set": lambda _: DataSet(STACK),
    "data set of paths": lambda folder: DataSet(names(folder)),
    "generator": lambda _: (image for image in STACK),
    "arrow strings": lambda folder: pa.array(names(folder)),
    "arrow column": lambda folder: pa.table({"path": names(folder)})["path"],
    "arrow table": lambda folder: pa.table({"path": names(folder)}),
    "hugging face cells": lambda folder: [
        {"bytes": path.read_bytes() if k else None, "path": "gone.png" if k else str(path)}
        for k, path in enumerate(saved(STACK, folder))
    ],
    "paths": lambda folder: saved(STACK, folder),
    "iterator of paths": lambda folder: iter(saved(STACK, folder, ".tif")),
    "array of names": lambda folder: np.array(names(folder)),
    "column of names": lambda folder: np.array(names(folder))[:, np.newaxis],
    "series": lambda folder: pd.Series(names(folder), index=[7, 3, 5]),
    "categorical": lambda folder: pd.Series(names(folder), dtype="category"),
    "frame": lambda folder: pd.DataFrame({"path": saved(STACK, folder)}),
    "polars series": lambda folder: pl.Series(names(folder)),
    "polars frame": lambda folder: pl.DataFrame({"path": names(folder)}),
    "mixed": lambda folder: [STACK[0], *saved(STACK, folder)[1:]],
}


@pytest.mark.parametrize("image_shape", [None, (40, 48)])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form, image_shape, tmp_path):
    found = BoxCountingFeatures(image_shape=image_shape).fit_transform(FORMS[form](tmp_path))
    assert_array_equal(found, BoxCountingFeatures().fit_transform(STACK))


@pytest.mark.parametrize("table", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("stack", [STACK, np.stack([STACK] * 3, axis=-1)])
def test_flattened_rows(stack, table):
    extractor = BoxCountingFeatures(image_shape=stack.shape[1:])
    found = extractor.fit_transform(table(stack.reshape(3, -1)))
    assert_array_equal(found, BoxCountingFeatures().fit_transform(STACK))
    assert extractor.n_features_in_ == stack[0].size


@pytest.mark.parametrize("table", [np.ma.array, list, tuple])
def test_flattened_rows_keep_their_mask(table):
    stack = np.ma.masked_greater(STACK, 200)
    found = BoxCountingFeatures(image_shape=(40, 48)).fit_transform(table(stack.reshape(3, -1)))
    assert_array_equal(found, BoxCountingFeatures().fit_transform(stack))


@pytest.mark.parametrize("extractor", [BoxCountingFeatures(), GeneralizedDimensions()])
def test_colour_is_weighed_by_itu_r_601_at_any_depth(extractor):
    colour = np.moveaxis(STACK, 0, -1)
    forms = [colour @ [0.299, 0.587, 0.114] / 255, colour, colour.astype("u2") * 257, colour / 255]
    rows = extractor.fit_transform(forms)
    assert_allclose(rows, np.broadcast_to(rows[0], rows.shape), atol=1e-10)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (NOISE, r"one grey image.*\[image\].*image_shape"),
        (NOISE.tolist(), r"Image 0.*\[image\]"),
        (np.dstack([NOISE] * 3), r"one colour image.*\[image\]"),
        ("a.png", r"\[path\]"),
        (Picture(NOISE), r"X is one image"),
        (b"\xff\xd8\0" * 9000, r"^X is one image, Picture\(<27,000 bytes>\)"),
        ([b"\0 no image" * 9000], r"^Image 0: .{1,200}$"),
        ([np.ones((3, 40, 3))], r"Image 0.*channel_axis"),
        ([], "empty"),
        (iter([]), "empty"),
        (DataSet([(NOISE, 1)]), r"pairs; pass \(image for image, _ in dataset\)"),
        (DataSet([{"image": NOISE, "label": 1}]), r'fields.*dataset\["image"\]'),
        (Loader([STACK]), r"DataLoader; pass loader\.dataset"),
        (".", r"is a folder; pass sorted\(Path"),
        (np.zeros((0, 9, 9)), "empty"),
        (None, "collection of images"),
        ({"a.png", "b.png"}, "ordered collection"),
        (pd.DataFrame({"path": ["a.png"], "load": [3]}), "one column"),
        ([NOISE, None], "Image 1: it is None"),
        (pd.Series([None], dtype="str"), "Image 0: it is (nan|None)"),
        ([NOISE, NOISE * 1j], "Image 1.*real numbers"),
        ([NOISE, np.zeros((9, 9, 9))], r"Image 1.*\(9, 9, 9\)"),
        ([NOISE, np.where(NOISE, 1, np.nan)], "Image 1.*NaN"),
        ([NOISE, np.where(NOISE, 1, np.inf)], "Image 1.*infinity"),
        ([NOISE, NOISE * 0], "Image 1.*no mass"),
        ([NOISE, NOISE - 1.0], "Image 1.*negative.*ImageNormalizer"),
        ([NOISE, np.ma.masked_all((9, 9))], "Image 1.*every pixel is masked"),
        ([NOISE, np.ma.masked_less(NOISE, 250)], "Image 1.*half visible"),
        ([np.broadcast_to(np.uint8(1), (10**5, 10**5))], "Image 0.*past the limit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(X, message):
    with pytest.raises(ValueError, match=message):
        GeneralizedDimensions().fit_transform(X)


def test_rows_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match=r"needs rows of 1600 values, but X has 1920"):
        GeneralizedDimensions(image_shape=(40, 40)).fit(STACK.reshape(3, -1))


@pytest.mark.parametrize("fault", ["missing", "empty", "cut short", "text"])
def test_a_bad_file_is_named_before_any_work(fault, tmp_path):
    paths, seen = saved(STACK, tmp_path), []
    whole = paths[2].read_bytes()
    paths[2].unlink()
    if fault != "missing":
        paths[2].write_bytes({"empty": b"", "cut short": whole[:500], "text": b"a,b\n" * 9}[fault])
    error = FileNotFoundError if fault == "missing" else ValueError
    with pytest.raises(error, match=r"Image 2 \(.*image 2\.png\)"):
        GeneralizedDimensions(preprocess=seen.append).fit_transform(paths)
    assert not seen


def test_crop_and_page_apply_to_files_only(tmp_path):
    pages = [Image.fromarray(image) for image in STACK]
    pages[0].save(tmp_path / "pages.tif", save_all=True, append_images=pages[1:])
    extractor = GeneralizedDimensions(r=[2, 4], crop=[0, 30, 0, 48], page=1)
    expected = GeneralizedDimensions(r=[2, 4]).fit_transform([STACK[1, :30], STACK[1]])
    assert_array_equal(extractor.fit_transform([tmp_path / "pages.tif", STACK[1]]), expected)


def test_a_relative_path_follows_the_working_directory(tmp_path, monkeypatch):
    rows = []
    for index in range(2):
        (tmp_path / str(index)).mkdir()
        monkeypatch.chdir(tmp_path / str(index))
        (path,) = saved(STACK[index : index + 1], tmp_path / str(index))
        rows.extend(GeneralizedDimensions().fit_transform([os.path.relpath(path)]))
    assert_array_equal(rows, GeneralizedDimensions().fit_transform(STACK[:2]))


def test_a_column_of_paths_beside_other_columns(tmp_path):
    frame = pd.DataFrame({"path": names(tmp_path), "load": [1, 2, 3]}, index=[9, 4, 6])
    columns = ColumnTransformer(
        [("texture", GeneralizedDimensions(q=[0, 2]), ["path"])], remainder="passthrough"
    )
    table = columns.set_output(transform="pandas").fit_transform(frame)
    assert list(table.columns) == ["texture__D_q0", "texture__D_q2", "remainder__load"]
    assert list(table.index) == [9, 4, 6]


def invert_in_place(image):
    return np.subtract(255, image, out=image)


@pytest.mark.parametrize("preprocess", [invert_in_place, FunctionTransformer(invert_in_place)])
def test_any_preprocessing_sees_a_copy_of_one_image(preprocess, tmp_path):
    stack, expected = STACK.copy(), GeneralizedDimensions().fit_transform(255 - STACK)
    for X in (stack, saved(stack, tmp_path)):
        extractor = GeneralizedDimensions(preprocess=preprocess)
        assert_array_equal(extractor.fit(X).transform(X), expected)
    assert_array_equal(stack, STACK)


def test_a_subclass_of_the_normalizer_is_really_called():
    class Inverting(ImageNormalizer):
        def transform(self, X):
            return 255 - X

    found = GeneralizedDimensions(preprocess=Inverting()).fit_transform(STACK)
    assert_array_equal(found, GeneralizedDimensions().fit_transform(255 - STACK))


@pytest.mark.parametrize("setting", [{"crop": 5}, {"page": 1}, {"pixel_size": 1e-6}])
def test_reading_settings_on_preprocess_are_refused_rather_than_lost(setting):
    with pytest.raises(ValueError, match=f"set {next(iter(setting))} there"):
        GeneralizedDimensions(preprocess=ImageNormalizer(**setting)).fit(STACK)


def test_preprocess_cannot_lose_a_mask():
    masked = np.ma.masked_less(STACK, 30)
    found = GeneralizedDimensions(preprocess=np.asarray).fit_transform(masked)
    assert_array_equal(found, GeneralizedDimensions().fit_transform(masked))
    with pytest.raises(ValueError, match=r"Image 0.*dropped its mask"):
        GeneralizedDimensions(preprocess=lambda image: image.data[1:]).fit(masked)


def test_a_stack_on_disk_is_read_an_image_at_a_time():
    class Recording:
        shape, dtype = STACK.shape, STACK.dtype

        def __getitem__(self, index):
            asked.append(index)
            return STACK[index]

    asked = []
    found = GeneralizedDimensions().fit_transform(Recording())
    assert_array_equal(found, GeneralizedDimensions().fit_transform(STACK))
    assert asked == [0, 1, 2]


class Endless:
    """Makes each image when it is asked for, 150 MB in all."""

    def __len__(self):
        return 300

    def __getitem__(self, index):
        return np.random.default_rng(range(300)[index]).random((250, 250))


@pytest.mark.usefixtures("cold_cache")
@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("method", ["fit", "transform", "fit_transform"])
@pytest.mark.parametrize("form", [lambda data: data, iter], ids=["data set", "iterator"])
def test_images_that_come_one_by_one_are_never_all_in_memory(form, method, n_jobs):
    extractor = Lacunarity(r=4, n_jobs=n_jobs).fit([Endless()[0]])
    extractor.transform([Endless()[0]])
    tracemalloc.start()
    getattr(extractor, method)(form(Endless()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


def test_an_iterator_is_read_again_if_its_last_image_changes_the_sizes():
    images = [*noise_images(30, (200, 200)), noise_images(1, (100, 100))[0]]
    assert_array_equal(Lacunarity().fit_transform(iter(images)), Lacunarity().fit_transform(images))
