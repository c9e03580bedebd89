"""Simulated fatigue tests: how each crack grows, and how an electron microscope shows it."""

import numpy as np
from scipy import fft
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from sklearn.utils import Bunch

from skfractal._kernels.stack import check_pixel_count
from skfractal._parameters import as_shape, check_number
from skfractal.datasets._surfaces import Seed, as_generator

# A centre-cracked panel of something like an aluminium alloy. Lengths are in mm.
PANEL_WIDTH = 100.0
STRESS_RANGE = 110.0  # MPa
PARIS_C, PARIS_M = 1.2e-7, 3.0  # for mm/cycle and MPa √m
FIRST_IMAGE, LAST_IMAGE = 5.0, 23.0
GRID = np.linspace(3.0, 25.0, 1101)
READING_STEP = 20  # grid points, which is 0.4 mm
READING_ERROR = 0.01
PIXEL_SIZE = 2e-4
TYPICAL_INTENSITY = 22.0  # ΔK in MPa √m


def make_fatigue_specimens(
    n_specimens: int = 5,
    n_images: int = 24,
    shape: tuple[int, int] = (256, 256),
    random_state: Seed = None,
) -> Bunch:
    """Simulate fatigue tests, with a record and a row of fractographs for each specimen.

    Cracks follow the Paris law, da/dN = C ΔK³, with a slow local scatter, and run from the bottom
    of an image to its top. Striations lie one cycle's growth apart, at 0.2 µm a pixel. Roughness,
    tear ridges, secondary cracks and dimples increase with ΔK.

    Specimens differ in load, in C, in grain size and ductility, and in the focus, noise and
    contrast of their images. A model therefore errs on an unseen specimen in a way that all its
    images share. The images are a sketch of real ones, and accuracy on them says little about
    accuracy on a real material.

    Parameters
    ----------
    n_specimens : int, default=5
        The number of specimens.
    n_images : int, default=24
        Images of each specimen, evenly spaced from 5 to 23 mm.
    shape : (int, int), default=(256, 256)
        Height and width of an image, each at least 16.
    random_state : int, RandomState, Generator or None, default=None
        Pass an int for the same specimens every time.

    Returns
    -------
    Bunch
        images : uint8 ndarray of shape (n_specimens * n_images, height, width)
            Specimen by specimen, in order of crack length.
        rate : ndarray of shape (n_specimens * n_images,)
            The true growth rate at each image, in mm/cycle.
        length : ndarray of shape (n_specimens * n_images,)
            The crack length at each image, in mm.
        specimen : ndarray of shape (n_specimens * n_images,)
            The specimen of each image, counted from 0.
        records : list of n_specimens ndarrays of shape (56, 2)
            Rows of [cycles, length] from 3 to 25 mm, the lengths read to about 0.01 mm.

    Examples
    --------
    >>> from skfractal.datasets import make_fatigue_specimens
    >>> data = make_fatigue_specimens(n_specimens=2, n_images=3, shape=(64, 64), random_state=0)
    >>> data.images.shape
    (6, 64, 64)
    >>> data.specimen, data.length
    (array([0, 0, 0, 1, 1, 1]), array([ 5., 14., 23.,  5., 14., 23.]))
    """
    check_number(n_specimens, "n_specimens", 1, whole=True)
    check_number(n_images, "n_images", 1, whole=True)
    shape = as_shape(shape, "shape", 16)
    check_pixel_count(*shape)
    rng = as_generator(random_state)

    positions = np.linspace(FIRST_IMAGE, LAST_IMAGE, n_images)
    images = np.empty((n_specimens, n_images, *shape), dtype=np.uint8)
    rates, records = [], []
    for photographs in images:
        intensity, rate, record = _grow_crack(rng)
        records.append(record)
        rates.append(np.interp(positions, GRID, rate))
        surface = FractureSurface(shape, rng)
        for i, local_intensity in enumerate(np.interp(positions, GRID, intensity)):
            photographs[i] = surface.photograph(rates[-1][i], local_intensity)
    return Bunch(
        images=images.reshape(-1, *shape),
        rate=np.concatenate(rates),
        length=np.tile(positions, n_specimens),
        specimen=np.repeat(np.arange(n_specimens), n_images),
        records=records,
    )


def _grow_crack(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one specimen's ΔK and growth rate at every length of the grid, and its record."""
    stress = STRESS_RANGE * rng.lognormal(sigma=0.07)
    intensity = stress * np.sqrt(np.pi * GRID / 1000 / np.cos(np.pi * GRID / PANEL_WIDTH))
    scatter = gaussian_filter1d(rng.standard_normal(len(GRID)), 50)
    coefficient = PARIS_C * rng.lognormal(sigma=0.1) * np.exp(0.05 * scatter / scatter.std())
    rate = coefficient * intensity**PARIS_M
    cycles = cumulative_trapezoid(1 / rate, GRID, initial=0)[::READING_STEP].round()
    return intensity, rate, np.c_[cycles, rng.normal(GRID[::READING_STEP], READING_ERROR)]


class FractureSurface:
    """One specimen's microstructure, and the microscope's settings on the day it was imaged."""

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self.shape, self.rng = shape, rng
        self.grain = 9 * rng.lognormal(sigma=0.12)  # pixels
        self.ductility = rng.lognormal(sigma=0.05)
        self.blur = 0.7 * rng.lognormal(sigma=0.12)  # pixels
        self.noise = 0.04 * rng.lognormal(sigma=0.2)
        self.contrast = 120 * rng.lognormal(sigma=0.12)
        self.brightness = rng.normal(115, 8)
        self.rows, self.columns = (np.arange(n, dtype=np.float32) for n in shape)
        self.down = (2 * np.pi * fft.fftfreq(shape[0])).astype(np.float32)[:, np.newaxis]
        self.across = (2 * np.pi * fft.rfftfreq(shape[1])).astype(np.float32)

    def photograph(self, rate: float, intensity: float) -> np.ndarray:
        """Draw a place where the crack grew by ``rate`` mm a cycle under ΔK = ``intensity``."""
        rng = self.rng
        severity = float(intensity) / TYPICAL_INTENSITY * self.ductility * rng.lognormal(sigma=0.04)

        # The front advances on plateaus drawn out along the growth, parted by bright tear ridges.
        relief = self._rough_field(hurst=0.6 + 0.15 * severity)
        plateaus = self._smooth_field(5 * self.grain, self.grain) + 0.25 * relief
        ridges = _outline(plateaus, 0.05 + 0.05 * severity)
        patches = self._smooth_field(2 * self.grain, 2 * self.grain)
        torn = np.clip(2 * (patches + 1.6 * severity - 2.8), 0, 1)
        dimples = _outline(self._smooth_field(2.5, 2.5), 0.45)
        cracks = _outline(self._smooth_field(0.6 * self.grain, 3 * self.grain) + 0.3 * relief, 0.12)
        cracks *= np.clip(severity - 1.8 - patches, 0, 1)

        # Slopes that face the detector, and edges of any kind, give off more electrons.
        height = 4 * severity * relief + 1.5 * np.tanh(5 * plateaus)
        height += (1 - torn) * self._striations(float(rate), plateaus, patches)
        down, across = np.gradient(height)
        signal = 0.2 * down + 0.15 * across + 0.12 * np.sqrt(down**2 + across**2)
        signal += (0.3 + 0.15 * patches) * ridges + torn * (0.55 * dimples - 0.2) - 0.8 * cracks
        return self._detect(signal + 0.06 * np.tanh(5 * plateaus))

    def _striations(self, rate: float, plateaus: np.ndarray, patches: np.ndarray) -> np.ndarray:
        """Return ripples one cycle apart, bowed forward between the ridges that hold them back."""
        spacing = rate / PIXEL_SIZE * self.rng.lognormal(sigma=0.15)
        front = self.rows[:, np.newaxis] + self.rng.normal(0, 0.2) * self.columns
        front += 5 * np.sqrt(np.abs(plateaus) + 0.1) + 3 * patches
        # Ripples finer than the pixels fade away, instead of aliasing.
        depth = 0.14 * spacing * float(np.exp(-((2.2 / spacing) ** 4)))
        return depth * np.clip(0.7 + 0.5 * plateaus, 0, 1) * np.sin(2 * np.pi / spacing * front)

    def _detect(self, signal: np.ndarray) -> np.ndarray:
        """Blur, light unevenly, add noise and digitise."""
        rng = self.rng
        signal = gaussian_filter(signal, self.blur * rng.lognormal(sigma=0.05))
        signal += self.noise * rng.standard_normal(self.shape, dtype=np.float32)
        down, across = (rng.normal(0, 0.1) * np.linspace(-1, 1, n) for n in self.shape)
        grey = self.brightness + self.contrast * (signal - signal.mean())
        return (grey * np.outer(1 + down, 1 + across)).round().clip(0, 255).astype(np.uint8)

    def _rough_field(self, hurst: float) -> np.ndarray:
        """Return a field that is self-affine up to a few grains."""
        squared = 2 * self.down**2 + self.across**2 + (2 * self.grain) ** -2
        return self._field(squared ** (-(1 + hurst) / 2))

    def _smooth_field(self, tall: float, wide: float) -> np.ndarray:
        """Return a field whose bumps are about so many pixels tall and wide."""
        return self._field(1 / (1 + ((tall * self.down) ** 2 + (wide * self.across) ** 2) / 8) ** 4)

    def _field(self, amplitude: np.ndarray) -> np.ndarray:
        """Return a random field with this spectrum and a variance of about 1."""
        noise = self.rng.standard_normal((*amplitude.shape, 2), dtype=np.float32)
        spectrum = noise.view(np.complex64)[..., 0] * (amplitude / (2 * np.linalg.norm(amplitude)))
        return fft.irfft2(spectrum, self.shape, norm="forward")


def _outline(field: np.ndarray, width: float) -> np.ndarray:
    """Return lines along the zeros of a field."""
    return np.maximum(1 - np.abs(field) / (2 * width), 0) ** 2
