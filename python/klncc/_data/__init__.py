"""The input layer: the one place where data is read and checked."""

from klncc._data import settings
from klncc._data.coding import Coding, NewRows
from klncc._data.harmonise import harmonise
from klncc._data.labels import Labelled, read_labels
from klncc._data.names import match_names, suggestion
from klncc._data.read import read_arrays, read_formula
from klncc._data.sets import LostCases
from klncc._data.table import ModelMatrix, Provenance, Table

__all__ = [
    "Coding",
    "Labelled",
    "LostCases",
    "ModelMatrix",
    "NewRows",
    "Provenance",
    "Table",
    "harmonise",
    "match_names",
    "read_arrays",
    "read_formula",
    "read_labels",
    "settings",
    "suggestion",
]
