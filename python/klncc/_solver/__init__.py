"""An objective in the form that the core's one solver takes."""
