"""The ways of borrowing. A new one for external models is a module, and a line in `METHODS`."""

from klncc._borrowing.external import ExternalTerm
from klncc._borrowing.kl import KL
from klncc._borrowing.quadratic import Mahalanobis, Ridge

METHODS: dict[str, type[ExternalTerm]] = {way.method: way for way in (KL, Ridge, Mahalanobis)}
