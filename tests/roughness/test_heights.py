from functools import cache

import numpy as np
import pytest
from samples import NOISE
from scipy import ndimage

from skfractal import NoScalingWarning, fit_scaling, fractal_dimension
from skfractal.datasets import make_fbm_surface

Y, X = np.mgrid[-1:1:256j, -1:1:256j]


@cache
def surface(hurst, side=512):
    heights = make_fbm_surface((side, side), hurst, random_state=7)
    heights.flags.writeable = False
    return heights


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape)


def profiles(n, length, hurst):
    """Exact Brownian profiles, from the Cholesky factor of their increments' covariance."""
    k = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    covariance = ((k + 1) ** (2 * hurst) + abs(k - 1) ** (2 * hurst)) / 2 - k ** (2 * hurst)
    return (noise(n, length) @ np.linalg.cholesky(covariance).T).cumsum(axis=1)


@pytest.mark.parametrize("hurst", [0.1, 0.3, 0.5, 0.8, 0.9])
def test_clean_surfaces_come_within_three_hundredths(hurst):
    heights = surface(hurst, 256)
    eight_bit = ((heights - heights.min()) / np.ptp(heights) * 255).round().astype(np.uint8)
    for form in (heights, eight_bit):
        fit = fit_scaling(form)
        assert fit.dimension == fractal_dimension(form) == pytest.approx(3 - hurst, abs=0.03)
        assert fit.is_scaling
        assert fit.hurst == pytest.approx(3 - fit.dimension)
        assert (fit.blur, fit.levelled) == (0, ())
    assert fractal_dimension(eight_bit / 255) == pytest.approx(fit.dimension)


@pytest.mark.parametrize("share", [0.025, 0.05])
def test_a_noise_floor_is_allowed_for(share):
    deviation = share * surface(0.8).std()
    noisy = surface(0.8) + deviation * noise(512, 512)
    fit = fit_scaling(noisy)
    assert fit.dimension == pytest.approx(2.2, abs=0.05)
    assert fit.noise == pytest.approx(deviation, rel=0.02)
    assert fit.scale_range[0] > 1


@pytest.mark.parametrize("along", [None, 0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_offsets_between_scan_lines_are_removed(axis, along):
    offsets = 0.05 * surface(0.8).std() * np.expand_dims(noise(512), 1 - axis)
    fit = fit_scaling(surface(0.8) + offsets, axis=along)
    assert fit.dimension == pytest.approx(2.2, abs=0.02)
    assert fit.levelled == ((axis,) if along in (None, axis) else ())


def test_drift_between_lines_is_removed_and_real_grooves_are_not():
    drift = 2 * noise(512, 1).cumsum(axis=0)
    assert fractal_dimension(surface(0.8) + drift) == pytest.approx(2.2, abs=0.02)
    hidden_rows = np.ma.array(surface(0.8) + drift)
    hidden_rows[::50] = np.ma.masked
    assert fractal_dimension(hidden_rows) == pytest.approx(2.2, abs=0.02)
    grooves = np.repeat(profiles(1, 1000, 0.5).T, 64, axis=1)
    fit = fit_scaling(grooves, axis=0)
    assert (fit.dimension, fit.levelled) == (pytest.approx(2.5, abs=0.08), ())


@pytest.mark.parametrize(
    "bow", [X**2 + Y**2, X * Y, np.cos(np.pi * X / 2), np.sqrt(4 - X**2 - Y**2)]
)
def test_a_bow_three_times_the_relief_does_not_matter(bow):
    heights = surface(0.8, 256)
    bowed = heights + 3 * heights.std() * bow / bow.std()
    assert fractal_dimension(bowed) == pytest.approx(fractal_dimension(heights), abs=0.005)


def test_contrast_offset_and_tilt_do_not_matter():
    heights = surface(0.5, 256)
    changed = 1e-200 * (heights + 100 * X - 40)
    assert fractal_dimension(changed) == pytest.approx(fractal_dimension(heights))


@pytest.mark.parametrize(("blur", "deviation"), [(1, 0), (2, 0), (3, 0), (2, 0.1)])
def test_blur_is_allowed_for(blur, deviation):
    fit = fit_scaling(ndimage.gaussian_filter(surface(0.5), blur) + deviation * noise(512, 512))
    assert fit.dimension == pytest.approx(2.5, abs=0.04 * blur)
    assert fit.blur == pytest.approx(blur, rel=0.15)
    assert fit.scale_range[0] > blur


@pytest.mark.parametrize(("side", "height"), [(1, 100), (1, 1e5), (3, 300), (9, -1e4)])
def test_spikes_are_left_out_and_counted(side, height):
    heights = surface(0.8).copy()
    heights[100 : 100 + side, 200 : 200 + side] += height
    fit = fit_scaling(heights)
    assert fit.n_strays == side**2
    assert fit.dimension == pytest.approx(fractal_dimension(surface(0.8)), abs=0.002)


def test_the_whole_numbers_of_a_random_walk_are_not_taken_as_rounded():
    fit = fit_scaling(np.where(noise(20_000) > 0, 1, -1).cumsum())
    assert (fit.dimension, fit.noise) == (pytest.approx(1.5, abs=0.015), 0)


def test_a_spectrum_that_stops_at_the_pixel_size_scales():
    k = np.hypot(*np.meshgrid(np.fft.rfftfreq(512), np.fft.fftfreq(512)))
    heights = np.fft.irfft2(np.fft.rfft2(noise(512, 512)) * np.maximum(k, 1e-3) ** -1.3)
    assert fractal_dimension(heights) == pytest.approx(2.7, abs=0.04)


def test_the_range_ends_where_the_surface_levels_off():
    fit = fit_scaling(surface(0.5) - ndimage.gaussian_filter(surface(0.5), 12))
    assert fit.dimension == pytest.approx(2.5, abs=0.02)
    assert fit.is_scaling
    assert 6 <= fit.scale_range[1] <= 16


def test_a_constant_margin_and_a_mask_change_little():
    heights = surface(0.8, 256)
    assert fractal_dimension(np.pad(heights + 1e4, (9, 30))) == fractal_dimension(heights + 1e4)
    hidden = (np.hypot(X, Y) > 0.8) | (noise(256, 256) > 1.5)
    masked = np.ma.masked_invalid(np.where(hidden, np.nan, heights))
    assert fractal_dimension(masked) == pytest.approx(2.2, abs=0.03)


def test_directions_and_lengths():
    heights = profiles(1, 1000, 0.8).T + profiles(2, 1000, 0.3)[1]
    down, across = (fit_scaling(heights, (2.0, 0.5), axis=axis) for axis in (0, -1))
    assert across.interval[0] > down.interval[1]
    assert (down.hurst, across.hurst) == pytest.approx((0.8, 0.3), abs=0.1)
    assert (down.scales[0], across.scales[0]) == (2.0, 0.5)


def test_a_given_range_is_fitted_as_it_is():
    fit = fit_scaling(surface(0.5), 0.1, scale_range=(0.3, 1.2), correct=False)
    assert fit.scale_range == pytest.approx((0.3, 1.2))
    assert fit.dimension == pytest.approx(2.5, abs=0.03)
    assert fit.fitted[2:7] == pytest.approx(fit.values[2:7], rel=0.02)


@pytest.mark.filterwarnings("ignore:The data do not scale")
@pytest.mark.parametrize("deviation", [0, 1])
@pytest.mark.parametrize("ndim", [1, 2])
def test_intervals_cover(ndim, deviation):
    if ndim == 1:
        samples = profiles(300, 1000, 0.5)
    else:
        samples = [make_fbm_surface((48, 48), 0.5, random_state=seed) for seed in range(300)]
    samples = samples + deviation * np.random.default_rng(2).normal(size=np.shape(samples))
    low, high = np.transpose([fit_scaling(sample).interval for sample in samples])
    coverage = np.mean((low <= ndim + 0.5) & (ndim + 0.5 <= high))
    assert 0.92 <= coverage <= (0.995 if deviation else 0.985)  # with noise, it errs wide


@pytest.mark.parametrize("period", [5, 12, 12.7, 40])
def test_a_sine_is_smooth(period):
    y, x = np.indices((256, 256)) * 2 * np.pi / period
    waves = np.sin(x), np.sin(x) * np.sin(y), np.sin(x[0])
    for wave in (*waves, (127.5 + 127 * np.sin(x + 0.3 * y)).astype(np.uint8)):
        assert fractal_dimension(wave) == wave.ndim
        with pytest.warns(NoScalingWarning, match="smooth"):
            fit = fit_scaling(wave)
        assert not fit.is_scaling
        assert np.isnan(fit.interval).all()


def test_planes_are_smooth_and_noise_is_noise():
    plane = 25 * X + 47 * Y
    for flat in (plane, plane.round(), 0 * X, np.ma.array(np.ones((256, 256)), mask=X > Y)):
        assert fractal_dimension(flat) == 2
    assert fractal_dimension(NOISE) == 3
    with pytest.warns(NoScalingWarning, match="noise"):
        assert fit_scaling(noise(5000)).dimension == 2


def test_a_texture_of_one_size_does_not_scale():
    grains = ndimage.gaussian_filter(noise(256, 256), 1.5)
    with pytest.warns(NoScalingWarning, match="no power law"):
        assert 2 < fractal_dimension(grains) < 3


@pytest.mark.filterwarnings("ignore:The data do not scale")
def test_small_images_are_measured():
    found = [fractal_dimension(surface(0.5)[i : i + 8, :8]) for i in range(0, 500, 8)]
    assert np.mean(found) == pytest.approx(2.5, abs=0.1)


def terraces():
    hills = ndimage.gaussian_filter(noise(256, 256), 20)
    return np.floor(hills / hills.std())


def numbered_discs():
    centres = np.zeros((256, 256), int)
    centres[tuple(np.random.default_rng(0).integers(0, 256, (2, 60)))] = np.arange(1, 61)
    distances, nearest = ndimage.distance_transform_edt(centres == 0, return_indices=True)
    return centres[tuple(nearest)] * (distances < 9)


@pytest.mark.parametrize(
    "heights",
    [
        *(np.arange(4096) // half % 2 + 0.01 * noise(4096) for half in (4, 12, 25, 100)),
        np.arange(4096) // 100 % 2 + 0.1 * noise(4096),
        terraces() + 0.01 * noise(256, 256),
        terraces() + 0.05 * noise(256, 256),
        (X + 0.3 * Y > 0) + 0.01 * noise(256, 256),
        numbered_discs(),
    ],
)
def test_jumps_do_not_scale(heights):
    with pytest.warns(NoScalingWarning):
        assert not fit_scaling(heights, kind="heights").is_scaling


def test_clean_terraces_are_planes():
    assert fractal_dimension(terraces()) == 2


@pytest.mark.parametrize("mean", [0.3, 1])
def test_poisson_noise_is_noise(mean):
    assert fractal_dimension(np.random.default_rng(0).poisson(mean, (256, 256))) == 3


def test_a_smooth_scan_with_wandering_line_offsets_is_smooth():
    hills = ndimage.gaussian_filter(noise(512, 512), 12)
    offsets = noise(512, 1) + 0.5 * noise(2, 512)[1, :, np.newaxis] * np.linspace(-1, 1, 512)
    scan = 10 * hills / hills.std() + 0.4 * offsets
    assert fractal_dimension(scan) == fractal_dimension(scan.T) == 2


def test_a_tilted_sample_among_unmeasured_points_and_stray_readings_is_heights():
    scan = np.where(np.hypot(X, Y) < 0.8, surface(0.5, 256) + 300 * X + 5000, np.nan)
    scan[:, 0], scan[9, 120] = 0, 40_000
    fit = fit_scaling(np.ma.masked_invalid(scan))
    assert (fit.kind, fit.dimension) == ("heights", pytest.approx(2.5, abs=0.03))


@pytest.mark.filterwarnings("ignore:The data do not scale")
def test_directions_that_differ_are_both_given():
    heights = surface(0.8, 256) + 2 * profiles(256, 256, 0.5)
    fit = fit_scaling(heights, (2.0, 0.5))
    assert fit.directions_differ
    assert "dimension_by_axis" in repr(fit)
    for axis, own in enumerate(fit.by_axis):
        alone = fit_scaling(heights, (2.0, 0.5), axis=axis)
        assert (own.dimension, own.scale_range) == (alone.dimension, alone.scale_range)
    assert not fit_scaling(surface(0.8, 256)).directions_differ


def test_scaling_needs_two_octaves_on_the_curve():
    fit = fit_scaling(surface(0.5))
    assert fit.misfit < 0.2
    assert fit.spread > 0.9
    with pytest.warns(NoScalingWarning):
        fit_scaling(surface(0.5), scale_range=(2, 6))
    with pytest.warns(NoScalingWarning):
        bent = fit_scaling(ndimage.gaussian_filter(noise(256, 256), 2), scale_range=(1, 32))
    assert bent.misfit > 1


@pytest.mark.filterwarnings("ignore:The data do not scale")
@pytest.mark.parametrize(
    ("name", "field", "spoil"),
    [
        ("noise", "noise", lambda z: z + noise(256, 256)),
        ("blur", "blur", lambda z: ndimage.gaussian_filter(z, 1)),
        ("line_offsets", "levelled", lambda z: z + 3 * noise(256, 1)),
        ("spikes", "n_strays", lambda z: z + 1000 * (noise(256, 256) > 3.8)),
        ("padding", "n_padding", lambda z: np.pad(z + 1000, 20)),
    ],
)
def test_each_correction_shows_and_can_be_switched_off(name, field, spoil):
    heights = spoil(surface(0.5, 256))
    others = {"noise", "blur", "line_offsets", "spikes", "padding"} - {name}
    assert getattr(fit_scaling(heights), field)
    assert getattr(fit_scaling(heights, correct=[name]), field)
    assert not getattr(fit_scaling(heights, correct=others), field)
    assert not getattr(fit_scaling(heights, correct=False), field)
