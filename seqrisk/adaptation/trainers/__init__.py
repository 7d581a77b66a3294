"""One trainer for each kind of student."""
