"""Migrations of the linear estimators."""

from skfractal._migrations import State, migration


@migration("0.2", "SequentialBackwardSelector")
def selected_for_numbers(state: State) -> None:
    """Every target was taken for numbers."""
    if "support_" in state:
        state["classes_"] = None
