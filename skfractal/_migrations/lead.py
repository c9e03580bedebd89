"""Migrations of how images are read."""

from skfractal._migrations import State, migration


@migration("0.1", "ImageEstimator")
def _mark_as_fitted(state: State) -> None:
    """0.1.0 kept no pixel sizes, whose presence now shows that an extractor is fitted."""
    if any(name.endswith("_") for name in state):
        state.update(pixel_size_range_=None, image_side_=None, _stored_by_0_1=True)


@migration("0.1", "ImageNormalizer")
def _keep_output_container(state: State) -> None:
    state["_stored_by_0_1"] = True  # it kept nothing that shows whether it was fitted
    state["_output_container"] = state.get("_sklearn_output_config", {}).get("transform")


@migration("0.1", "BoxCountingFeatures")
def _count_bright_shapes(state: State) -> None:
    if state.get("_stored_by_0_1"):
        state.update(foreground="bright", brightness_seen_={})


@migration("0.2", "ImageEstimator")
def _read_as_the_first_release_did(state: State) -> None:
    if state.get("_stored_by_0_1"):
        state["_fixed_reading"] = {
            "grey_on_arrival": True,
            "restores_mask": False,
            "keeps_bands": False,
            "strips_margins": False,
            "foreground": None,
        }
