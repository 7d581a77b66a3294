"""What every layer shares: types, errors, compiled kernels, safe files and progress."""
