"""Plot a certificate, a comparison, or repeated experiments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .._certificate.draw import PoolDraw
from .._certificate.storage.migrations import VersionedPickle
from .._certificate.threshold_draw import ThresholdDraw
from .._display.plots import (
    claims_to_draw,
    draw_claims,
    draw_comparison,
    draw_pool,
    draw_repeats,
    draw_temperature,
    draw_trade_off,
)
from .._typing import Estimator
from .certificate import Certificate
from .comparison import Comparison
from .reports import Results, as_certificate, entries_of, read_entries

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CertificateDisplay(VersionedPickle):
    """Plot a certificate's claims, pool, temperature or trade-off, or bounds against test results.

    Use :meth:`from_estimator` or :meth:`from_results`. Matplotlib is needed only to draw.

    Parameters
    ----------
    certificate : Certificate or Comparison, default=None
        The certificate to draw, or the models of :func:`compare_predictions`.
    results : dict, default=None
        Instead, the result of :func:`cross_certify`, or a dict that maps names to such results.

    Attributes
    ----------
    ax_, figure_ : Axes, Figure
        Where the last picture was drawn.

    Examples
    --------
    >>> import numpy as np
    >>> from skhammer import CertificateDisplay, certify
    >>> wrong = np.random.default_rng(0).random((500, 20)) < np.linspace(0.1, 0.2, 20)
    >>> display = CertificateDisplay(certify(wrong, random_state=0)).plot()
    >>> display.ax_.get_ylabel()
    'Error rate'
    """

    def __init__(
        self, certificate: Certificate | Comparison | None = None, *, results: Results | None = None
    ) -> None:
        self.certificate = certificate
        self.results = results

    @classmethod
    def from_estimator(cls, fitted: Estimator, *, ax: Axes | None = None) -> Self:
        """Draw ``get_certificate(fitted)`` as :meth:`plot` does, on `ax` or a new figure."""
        return cls(as_certificate(fitted)).plot(ax)

    @classmethod
    def from_results(cls, results: Results, *, ax: Axes | None = None) -> Self:
        """Draw each repeat's bounds against its test error, on `ax` or a new figure."""
        return cls(results=results).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the pool or the repeats, whichever this display holds.

        The pool is ordered by observed risk. A member that can be drawn shows the bound that it
        would have got; those bounds do not hold together. For a target, the picture is instead
        the drawn member's held-out trade-off curve, with the threshold and the bounds. For
        a finished model, a refit or a transfer, it is that of :meth:`plot_claims`. For a
        comparison, it has each model's interval.
        """
        if self.results is not None and self.certificate is not None:
            raise ValueError("A display shows a certificate or results. Pass only one of them.")
        shown = self.certificate if self.results is None else self.results
        if isinstance(shown, Comparison):
            entries = entries_of(shown)
            draw_comparison(entries, self._axes(ax, (8, 1.5 + 0.3 * len(entries))))
            return self
        if self.results is not None:
            draw_repeats(read_entries(self.results), self._axes(ax))
            return self
        certificate = self._with_figures()
        selection = certificate._evidence.selection
        if isinstance(selection, ThresholdDraw):
            draw_trade_off(certificate, selection, self._axes(ax))
        elif isinstance(selection, PoolDraw):
            draw_pool(certificate, selection, self._axes(ax))
        else:
            self.plot_claims(ax)
        return self

    def plot_claims(self, ax: Axes | None = None, *, intervals: bool = False) -> Self:
        """Draw a line for each claim, from the observed figure to the bound.

        Of more than 12 classes or subgroups, those with the weakest bounds are drawn.
        With ``intervals=True``, the line is the claim's :meth:`Certificate.interval`.
        """
        certificate = self._with_figures()
        height = 1.5 + 0.3 * len(claims_to_draw(certificate))
        draw_claims(certificate, self._axes(ax, (8, height)), intervals=intervals)
        return self

    def plot_temperature(self, ax: Axes | None = None) -> Self:
        """Draw the expected pointwise bound and the averaged bound of each Gibbs posterior."""
        certificate = self._with_figures()
        draw = certificate._evidence.selection
        if not isinstance(draw, PoolDraw) or isinstance(draw, ThresholdDraw):
            raise ValueError(f"The certificate of a {draw.kind} has no temperature. Use plot().")
        if not draw.pool.metric.is_overall:
            raise ValueError(
                "Only a draw by an error rate or a cost has a temperature. Use plot()."
            )
        draw_temperature(certificate, draw, self._axes(ax))
        return self

    def _with_figures(self) -> Certificate:
        """Return the certificate to draw, which must have bounds."""
        if isinstance(self.certificate, Comparison):
            raise ValueError("A comparison has only plot(). Pass one of its certificates.")
        if self.certificate is None:
            raise ValueError("This picture needs a certificate. Use from_estimator(fitted).")
        certificate = as_certificate(self.certificate)
        if certificate._evidence.selection.status == "void":
            raise ValueError(f"A void certificate has no bounds to draw. {certificate.caveats[0]}")
        return certificate

    def _axes(self, ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
        """Return the given axes or new ones, and remember them."""
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError("Plots need Matplotlib: pip install matplotlib") from error
            _, ax = plt.subplots(layout="constrained", figsize=size)
        self.ax_ = ax
        self.figure_ = ax.figure
        return ax
