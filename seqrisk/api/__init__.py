"""The public functions. Each opens its inputs, and shows the steps of its work."""
