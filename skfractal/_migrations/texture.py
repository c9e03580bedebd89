"""Migrations of ``FractalFeatures``."""

from skfractal._migrations import State, migration


@migration("0.1", "FractalFeatures")
def _describe_no_colour(state: State) -> None:
    if "octaves_" in state:
        known = {"data_range": state["data_range_"], "from_dtype": state["data_range_from_dtype_"]}
        state.update(n_bands_=1, _scale=known if state["data_range"] is None else None)


@migration("0.2", "FractalFeatures")
def _hold_columns_and_repair(state: State) -> None:
    """0.2.0 mended hot pixels by a sharp rule, did not count them, and kept the faintest colour.

    0.1.0 left them in, gave contrast in grey levels, and scanned only the octaves in force.
    """
    from skfractal.features._feature_set import catalogue
    from skfractal.features._fractal import shared_octaves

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
