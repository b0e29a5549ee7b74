"""Check that a wheel holds the whole package and its licences, and nothing else."""

import sys
from pathlib import Path
from zipfile import ZipFile

SOURCE = Path(__file__).parents[1] / "python"
LICENCES = {"LICENSE", "NOTICE.md", "GPL-2.txt", "LGPL-2.txt"}

with ZipFile(sys.argv[1]) as wheel:
    held = {Path(name) for name in wheel.namelist() if not name.endswith("/")}
metadata = {path for path in held if path.parts[0].endswith(".dist-info")}
modules = {path for path in held if path.match("klncc/_core.*.*")}
wanted = {
    path.relative_to(SOURCE)
    for path in SOURCE.rglob("*")
    if path.is_file() and path.suffix not in {".pyc", ".so"}
}

faults = {
    "missing": wanted - held,
    "stray": held - wanted - metadata - modules,
    "licences missing": LICENCES - {path.name for path in metadata},
}
if any(faults.values()) or len(modules) != 1:
    sys.exit(f"The wheel has {len(modules)} compiled modules, and these faults: {faults}")
print(f"The wheel holds the core, the package's {len(wanted)} files and their licences.")
