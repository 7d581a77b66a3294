"""`estimate` and `compare`: a label-free method, corrected by labels if there are any."""
