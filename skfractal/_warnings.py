"""The warnings that several parts of the library raise."""


class NoScalingWarning(UserWarning):
    """The data follow no power law, so the number given for them is not a fractal dimension.

    Examples
    --------
    >>> import warnings
    >>> from skfractal import NoScalingWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", NoScalingWarning)  # refuse such data instead
    """
