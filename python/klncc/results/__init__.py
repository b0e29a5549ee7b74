"""What the verbs return. An `Estimate` is plain data, and a `Fit` may also have the rows."""
