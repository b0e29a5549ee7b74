"""How an external model agrees with the target, in an adaptive fit."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from klncc._borrowing.way import Discord
from klncc._data.column import listing
from klncc._storage import stored


@stored("agreement")
@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """What an adaptive fit found about its external model. It is ``fit.agreement``.

    Examples
    --------
    >>> import klncc
    >>> study = klncc.datasets.simulate_matched(500, coef=[0.5, -0.5, 0.5, 0.4], seed=1)
    >>> published = klncc.External({"x0": 0.5, "x1": -0.5, "x2": 0.5, "x3": -0.4})
    >>> fit = klncc.ConditionalLogit(study.X, study.case, study.sets).fit(external=published)
    >>> fit.agreement.discordant.idxmax()
    'x3'
    """

    _discord: Discord

    @property
    def slope(self) -> float:
        """The multiple of the external coefficients that suits the target: 1 if they are right."""
        return self._discord.slope

    @property
    def discordant(self) -> pd.Series[float]:
        """For each of the model's terms, the probability that the target's differs beyond that.

        Under a penalty, it is 1 for a term that departs from the model and 0 for the others.
        """
        terms = pd.Index(list(self._discord.terms), dtype=object)
        return pd.Series(self._discord.probability, terms, name="discordant", copy=True)

    def __repr__(self) -> str:
        return f"<Agreement: {describe(self._discord)}>"


def describe(discord: Discord) -> str:
    likely = [term for term, p in zip(discord.terms, discord.probability, strict=True) if p > 0.5]
    terms = (
        f"discordant terms {listing(likely)}" if likely else "no term is likely to be discordant"
    )
    return f"slope {discord.slope:.3g}; {terms}"
