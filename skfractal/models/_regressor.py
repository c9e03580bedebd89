"""Images in, numbers out."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array

from skfractal._images.collection import Images
from skfractal._parameters import check_number
from skfractal.linear._ridge import as_weights, standardize
from skfractal.models._held_out import fit_spread, interval_around
from skfractal.models._image_model import ImageModel, with_shared_passages


@with_shared_passages
class FractalRegressor(MultiOutputMixin, RegressorMixin, ImageModel):
    """Predict numbers from the texture of images, with no tuning and no pretrained weights.

    The features go to a ridge regression, which is also penalised for what changes when training
    images are zoomed, tilted and cut. A kernel model is blended in. What to ignore, the penalty,
    the blend and the width of the intervals are all settled on groups of images that were held out.
    Several outputs share the first two.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    held_out_error_ : float or ndarray of shape (n_outputs,)
        The weighted root mean square error on held-out groups, in the units of y. It is a little
        optimistic, since it also guided the choices. On look-alikes it errs high if the images are
        independent. NaN if all images are of one group.
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
    intercept_ : float or ndarray of shape (n_outputs,)
        The linear part of the prediction, which is all of it with ``kernel=False``.
    spread_ : dict
        The distribution of errors, for :meth:`predict_interval`.
    {shared_attributes}

    See Also
    --------
    FractalClassifier : The same for classes.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import FractalRegressor
    >>> from skfractal.datasets import make_fbm_surface
    >>> hurst = np.linspace(0.1, 0.9, 30)
    >>> surfaces = [make_fbm_surface((64, 64), h, random_state=i) for i, h in enumerate(hurst)]
    >>> model = FractalRegressor().fit(surfaces, hurst)
    >>> new = [make_fbm_surface((64, 64), 0.5, random_state=99)]
    >>> model.predict(new).round(1)
    array([0.5])
    >>> model.predict_interval(new).shape
    (1, 2)
    """

    def fit(
        self,
        X: Images,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Measure the images and views of them, and fit the model.

        Parameters
        ----------
        X : collection of images
            In any form that the extractor takes.
        y : array-like of shape (n_images,) or (n_images, n_outputs)
        groups : array-like of shape (n_images,), default=None
            Each image's specimen. Without them, clusters of images that look alike are held out in
            their place. Metadata routing sends them here unasked.
        sample_weight : array-like of shape (n_images,), default=None
            Only their ratios matter. The intervals count every image with some weight alike.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("FractalRegressor requires y to be passed, but the target y is None")
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        training = self._measure(X, y, groups, as_weights(sample_weight, len(y)))
        if (n_distinct := len(np.unique(training.table.sum(axis=1)))) < 2:
            raise ValueError(
                "a regressor needs at least 2 images that differ, with some weight; "
                f"got {n_distinct} sample(s)"
            )
        targets, mean, scale = standardize(y.reshape(len(y), -1)[training.rows], training.weights)
        learnt = self._learn(training, targets, None).times(scale)

        outputs = slice(None) if y.ndim > 1 else 0
        residuals = ((targets - learnt.held_out) * scale)[:, outputs]
        self.held_out_error_ = np.sqrt(self._mean_loss(training, learnt, residuals**2))
        held_out = self.held_out_groups_[training.rows]
        # The penalty and the blend were chosen to suit these errors, which a few specimens flatter.
        n_specimens = held_out.max() + 1 if self.held_out_by_ == "groups" else n_distinct
        self.spread_ = fit_spread(residuals, held_out, optimism=1 + 2 / n_specimens)
        self.kernel_ = learnt.kernel
        self.intercept_, self.coef_ = (learnt.intercept + mean)[outputs], learnt.coef[outputs]
        return self

    def predict(self, X: Images) -> np.ndarray:
        """Return each image's prediction, shaped as y was, and warn of unfamiliar images."""
        return self._from_images(X, "predict")

    def predict_interval(self, X: Images, coverage: float = 0.9) -> np.ndarray:
        """Return bounds that should hold the target of an image from a new specimen.

        Parameters
        ----------
        X : collection of images
        coverage : float, default=0.9
            The share of images whose target should lie inside, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_images, 2) or (n_images, n_outputs, 2)
            The lower and the upper bound.
        """
        check_number(coverage, "coverage", 0, 1, exclusive=True)
        return interval_around(self._from_images(X, "predict"), self.spread_, coverage)

    def score(self, X: Images, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², with no warning of unfamiliar images."""
        return r2_score(y, self._from_table(self._features(X)[0]), sample_weight=sample_weight)

    def _from_table(self, table: np.ndarray, method: str = "predict") -> np.ndarray:
        return self._scores(table).reshape(len(table), *self.coef_.shape[:-1])
