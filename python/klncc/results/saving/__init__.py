"""Saving a fit as versioned JSON, and reading one back without running any code from it."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import NoReturn

from klncc.errors import DataError
from klncc.results.estimate import Estimate
from klncc.results.saving import document

MAX_BYTES = 50_000_000
BYTES_PER_NUMBER = 20


def save(estimate: Estimate, baseline: bool, path: str | os.PathLike[str]) -> None:
    if not estimate.coding.columns:
        raise DataError("A model with no columns has no coefficients to save.")
    baselines = document.baselines_of(estimate) if baseline else {}
    _refuse_oversized(BYTES_PER_NUMBER * document.count_numbers(estimate, baselines))
    content = json.dumps(document.write(estimate, baselines), allow_nan=False).encode() + b"\n"
    _refuse_oversized(len(content))
    _replace(Path(path).expanduser().resolve(), content)


def load(path: str | os.PathLike[str]) -> Estimate:
    with Path(path).expanduser().open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise DataError(
                f"it is over {MAX_BYTES // 10**6} MB, which no saved fit is. Check the path."
            )
        return document.read(_parse(content))
    except DataError as error:
        raise DataError(f"Cannot load {os.fspath(path)!r}: {error}") from None


def _parse(content: bytes) -> object:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        return json.loads(content, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is not complete JSON ({error}). Copy or save it again.") from None


def _refuse_oversized(size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"The file would take about {size // 10**6} MB, and the limit is {MAX_BYTES // 10**6}. "
            "Leave out the baseline, use fewer columns, or share fit.coef alone."
        )


def _replace(path: Path, content: bytes) -> None:
    """A reader finds the old file or the new one, whenever the writer is stopped."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise DataError(f"Cannot save to {str(path)!r}. Name a file in a folder that exists.")
    draft = path.with_name(f".klncc-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            # The only mode on Windows is read-only, with which a draft could not be removed.
            if os.name != "nt" and path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
