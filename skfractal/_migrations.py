"""Bring the state of an estimator that an earlier release pickled up to date.

No other code knows of releases. How an old model behaved is expressed here, in the parameters and
the fitted state of today's estimators.
"""

from collections import defaultdict
from collections.abc import Callable
from inspect import signature

import numpy as np

from skfractal._parameters import as_group_codes
from skfractal._storage import State
from skfractal.features._feature_set import catalogue
from skfractal.features._fractal import shared_octaves
from skfractal.models._held_out import fit_spread
from skfractal.models._learner import in_full_precision
from skfractal.models._parts import image_readers

Migration = Callable[[State], None]

_MIGRATIONS: dict[tuple[str, str], list[Migration]] = defaultdict(list)
_RELEASES = ("0.1", "0.2")
_N_NEW_CELL_INPUTS = 8 + 5  # the segmenter's wide levels and alignments


def migrate(cls: type, state: State, release: str | None) -> None:
    """Apply the migrations of each release since ``release``, those of base classes first."""
    release = release or "0.1"  # the only one that recorded no version
    if release not in _RELEASES:
        return
    for name, parameter in signature(cls).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(name, parameter.default)
    for earlier in _RELEASES[_RELEASES.index(release) :]:
        for base in reversed(cls.__mro__):
            for function in _MIGRATIONS.get((earlier, base.__name__), ()):
                function(state)
    state.pop("_stored_by_0_1", None)  # how 0.2.0 marked the extractors that it took over


def _migration(release: str, class_name: str) -> Callable[[Migration], None]:
    """Register a function that changes, in place, a state of ``release`` into one of the next."""
    return _MIGRATIONS[release, class_name].append


@_migration("0.1", "ImageEstimator")
def _mark_as_fitted(state: State) -> None:
    """0.1.0 kept no pixel sizes, whose presence now shows that an extractor is fitted."""
    if any(name.endswith("_") for name in state):
        state.update(pixel_size_range_=None, image_side_=None, _stored_by_0_1=True)


@_migration("0.1", "ImageNormalizer")
def _keep_output_container(state: State) -> None:
    state["_stored_by_0_1"] = True  # it kept nothing that shows whether it was fitted
    state["_output_container"] = state.get("_sklearn_output_config", {}).get("transform")


@_migration("0.1", "BoxCountingFeatures")
def _count_bright_shapes(state: State) -> None:
    if state.get("_stored_by_0_1"):
        state.update(foreground="bright", brightness_seen_={})


@_migration("0.2", "ImageEstimator")
def _read_as_the_first_release_did(state: State) -> None:
    if state.get("_stored_by_0_1"):
        state["_fixed_reading"] = {
            "grey_on_arrival": True,
            "restores_mask": False,
            "keeps_bands": False,
            "strips_margins": False,
            "foreground": None,
        }


@_migration("0.1", "FractalFeatures")
def _describe_no_colour(state: State) -> None:
    if "octaves_" in state:
        known = {"data_range": state["data_range_"], "from_dtype": state["data_range_from_dtype_"]}
        state.update(n_bands_=1, _scale=known if state["data_range"] is None else None)


@_migration("0.2", "FractalFeatures")
def _hold_columns_and_repair(state: State) -> None:
    """0.2.0 mended hot pixels by a sharp rule, did not count them, and kept the faintest colour.

    0.1.0 left them in, gave contrast in grey levels, and scanned only the octaves in force.
    """

    if "octaves_" not in state:
        return
    octaves, is_first = tuple(state["octaves_"].tolist()), bool(state.get("_stored_by_0_1"))
    has_brightness = state["brightness"] and not is_first
    has_family = {"brightness": has_brightness, "structure": state["extended"]}
    directions = () if state["directional"] else ("_vertical", "_diagonal")
    unmade = ("_hot_pixels", "_dead_pixels", *directions)
    state["columns_"] = tuple(
        column.name
        for column in catalogue(octaves, state["measures_"], state["n_bands_"])
        if has_family.get(column.family, True) and not column.name.endswith(unmade)
    )
    state["_absolute_contrast"], state["_repair"] = is_first, None if is_first else "sharp"
    state["_dead_zone"] = 0.0
    state["_scanned"] = octaves if is_first else shared_octaves(octaves[0], max(octaves[-1], 1))


@_migration("0.2", "MultifractalExtractor")
def _add_box_sizes_at_once(state: State) -> None:
    state["_size_fade"] = 0.0


@_migration("0.2", "SequentialBackwardSelector")
def _selected_for_numbers(state: State) -> None:
    """Every target was taken for numbers."""
    if "support_" in state:
        state["classes_"] = None


@_migration("0.1", "CrackGrowthRegressor")
def _hand_pixel_size_to_extractors(state: State) -> None:
    if "estimator_" in state and (sizes := state["pixel_size_"]).size:
        for reader in image_readers(state["estimator_"]):
            if hasattr(reader, "pixel_size_range_"):
                reader.pixel_size_range_ = np.array([[sizes.min()], [sizes.max()]])


@_migration("0.2", "CrackGrowthRegressor")
def _keep_the_spread_of_errors(state: State) -> None:
    if "estimator_" in state:
        errors = np.log(state["rate_"] / state["held_out_rate_"])
        specimen = as_group_codes(state["groups_"], len(errors))
        state["spread_"] = fit_spread(errors, specimen, by_specimen=True) if any(specimen) else None


@_migration("0.2", "CrackGrowthRegressor")
def _flag_by_distance_from_the_mean(state: State) -> None:
    """0.1.0's one measure is the distance off the axes from a single image, at the mean."""
    if "limit" in (known := state.get("feature_cloud_", {})):
        n_axes = known["axes"].shape[1]
        state["feature_cloud_"] = {name: known[name] for name in ("centre", "scale", "axes")} | {
            "metric": np.zeros((n_axes, 0)),
            "places": np.zeros((1, 1)),
            "spacing": np.array([4 / np.sqrt(n_axes)]),
            "angle_columns": np.array([0]),
            "angle_axes": np.zeros((1, 1)),
            "directions": np.zeros((1, 1)),
            "limits": np.array([known["limit"], np.inf]),
        }


@_migration("0.2", "ImageModel")
def _compute_the_kernel_in_full_precision(state: State) -> None:
    if "coef_" in state:
        kernel = state["kernel_"] and in_full_precision(
            state["kernel_"], state["kernel_"].pop("weight")
        )
        state.update(kernel_=kernel, held_out_by_=None, held_out_groups_=None)  # not recorded


@_migration("0.2", "FractalSegmenter")
def _describe_cells_as_before(state: State) -> None:
    """Keep its windows and filters, and give no weight to the inputs that follow them."""
    if "_layers" not in state:
        return
    extractor, scorers = state["extractor_"], state.pop("_scorers")
    state["_description"] = {
        "extractor": extractor,
        "windows": [
            (side, 2 ** ((side // 3).bit_length() - 1), extractor.for_window(side))
            for side in state["windows_"]
        ],
        "lines": ((0.7, 5, 12), (0.7, 12, 24), (1.5, 12, 12)),
        "reach": np.inf,
        "scorers": scorers,
    }
    (weights, biases), *later = state["_layers"]
    n_new = sum(scorer["weights"].shape[1] for scorer in scorers) + _N_NEW_CELL_INPUTS
    state["_layers"] = [(np.pad(weights, [(0, 0), (0, n_new)]), biases), *later]
    state["_legend"], state["_familiarity"] = {}, None
