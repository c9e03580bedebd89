"""Migrations of the classifier, the regressors and the pipeline."""

import numpy as np

from skfractal._migrations import State, migration
from skfractal._parameters import as_group_codes
from skfractal.models._held_out import fit_spread
from skfractal.models._learner import in_full_precision
from skfractal.models._parts import image_readers


@migration("0.1", "CrackGrowthRegressor")
def _hand_pixel_size_to_extractors(state: State) -> None:
    if "estimator_" in state and (sizes := state["pixel_size_"]).size:
        for reader in image_readers(state["estimator_"]):
            if hasattr(reader, "pixel_size_range_"):
                reader.pixel_size_range_ = np.array([[sizes.min()], [sizes.max()]])


@migration("0.2", "CrackGrowthRegressor")
def _keep_the_spread_of_errors(state: State) -> None:
    if "estimator_" in state:
        errors = np.log(state["rate_"] / state["held_out_rate_"])
        specimen = as_group_codes(state["groups_"], len(errors))
        state["spread_"] = fit_spread(errors, specimen, by_specimen=True) if any(specimen) else None


@migration("0.2", "CrackGrowthRegressor")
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


@migration("0.2", "ImageModel")
def _compute_the_kernel_in_full_precision(state: State) -> None:
    if "coef_" in state:
        kernel = state["kernel_"] and in_full_precision(
            state["kernel_"], state["kernel_"].pop("weight")
        )
        state.update(kernel_=kernel, held_out_by_=None, held_out_groups_=None)  # not recorded
