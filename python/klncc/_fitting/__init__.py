"""One fit, paths, cross-validation and stability selection. They return arrays."""
