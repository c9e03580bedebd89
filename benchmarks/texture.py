"""FractalFeatures: what small changes do to it, what it can learn, and the cost of a call."""

import io
import warnings

import numpy as np
from harness import PAPER_SHAPE, micrographs, ms, print_header, print_row, run_sections, seconds
from PIL import Image
from scipy.ndimage import gaussian_filter
from tasks import images_of, manifest

from skfractal import FractalClassifier, FractalFeatures, UnfamiliarImageWarning

warnings.simplefilter("ignore", UnfamiliarImageWarning)


def with_pixels_at(value, count, images):
    rng, changed = np.random.default_rng(0), images.copy()
    for image in changed:
        image.flat[rng.choice(image.size, count, replace=False)] = value
    return changed


def signals(data):
    """Held-out accuracy where the class is a few pixels, or a stain that few images have"""
    images = images_of(data, "defects")[manifest(data, "defects").label == "rolled-in_scale"]
    print_header("the class", "accuracy")
    y = np.arange(100) % 2 == 1
    for count, value in [(1, 255), (5, 255), (13, 255), (15, 255), (50, 255), (5, 0)]:
        X = np.where(y[:, None, None], with_pixels_at(value, count, images), images)
        model = FractalClassifier().fit(X[:50], y[:50])
        print_row(f"{count} pixels at {value}", f"{model.score(X[50:], y[50:]):.2f}")
    for n_stained in (4, 20):
        y = np.arange(80) % 40 < n_stained
        X = np.uint8(images[:80, ..., None] * np.where(y[:, None, None, None], [1, 0.9, 0.95], 1))
        model = FractalClassifier().fit(X[:40], y[:40])
        print_row(f"a stain on {n_stained} of 40", f"{model.score(X[40:], y[40:]):.2f}")


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=95)
    return np.array(Image.open(file))


def one_level(image):
    """Move the brightest pixel, which is the likeliest to be on a limit."""
    changed = image.copy()
    changed.flat[image.argmax()] -= 1
    return changed


def nudges(data):
    """Labels that change, and the worst RMS move of the columns in deviations between images"""
    grey, labels = images_of(data, "defects"), manifest(data, "defects").label.to_numpy()
    smooth = gaussian_filter(grey / 1, (0, 1.5, 1.5))
    masks = np.uint8(255 * (smooth > np.median(smooth, axis=(1, 2), keepdims=True)))
    changes = {
        "one level in one pixel": lambda X: [*map(one_level, X)],
        "JPEG at 95": lambda X: [*map(as_jpeg, X)],
        "a flip": lambda X: X[:, ::-1],
        "a row less": lambda X: X[:, 1:],
        **{f"{n} pixels at 255": lambda X, n=n: with_pixels_at(255, n, X) for n in (1, 5, 15)},
    }
    is_training, cells = np.arange(len(grey)) % 2 == 0, []
    for images in (grey, masks):
        model, X = FractalClassifier().fit(images[is_training], labels[is_training]), images[1::2]
        table, predicted = model.extractor_.transform(X), model.predict(X)
        is_compared = [not name.endswith("_pixels") for name in model.extractor_.columns_]
        for change in changes.values():
            moves = (model.extractor_.transform(change(X)) - table) / table.std(axis=0)
            worst = np.sqrt((moves[:, is_compared] ** 2).mean(axis=1)).max()
            cells.append(f"{np.sum(model.predict(change(X)) != predicted)}; {worst:.2f}")
    print_header("change", "300 grey images", "the same, thresholded")
    for index, name in enumerate(changes):
        print_row(name, *cells[index :: len(changes)])


def least_time(function, *arguments):
    function(*arguments)
    return min(seconds(function, *arguments) for _ in range(7))


def calls(data):
    """Milliseconds an image, with the ratio to the first column"""
    patches = np.array([*micrographs(256, (64, 64), data)])
    model = FractalClassifier().fit(patches[:64], np.arange(64) % 2)
    batch = least_time(model.predict, patches) / len(patches)
    alone = least_time(lambda: [model.predict(patches[k : k + 1]) for k in range(64)]) / 64
    print_header("64 × 64", "in a batch", "one a call")
    print_row("FractalClassifier.predict", ms(batch), f"{ms(alone)} ({alone / batch:.1f}×)")

    print_header("FractalFeatures", "grey uint8", "masked", "RGB", "masked RGB")
    for shape, count in [((64, 64), 256), ((256, 256), 16), (PAPER_SHAPE, 1)]:
        grey = [*micrographs(count, shape, data)]
        colour = [np.dstack([image, image // 2 + 9, image[::-1] // 3]) for image in grey]
        hidden = np.hypot(*(np.indices(shape) / np.reshape(shape, (2, 1, 1)) - 0.5)) > 0.55
        masked = [np.ma.array(image, mask=hidden) for image in grey]
        both = [np.ma.array(image, mask=np.dstack([hidden] * 3)) for image in colour]
        first, *others = (
            least_time(FractalFeatures().fit(X).transform, X) / count
            for X in (grey, masked, colour, both)
        )
        cells = (f"{ms(time)} ({time / first:.1f}×)" for time in others)
        print_row(f"{shape[0]} × {shape[1]}", ms(first), *cells)


if __name__ == "__main__":
    run_sections(__doc__, signals, nudges, calls)
