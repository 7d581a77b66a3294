"""File formats. Each has a module with `read`, and a `Writer` if we can write it."""
