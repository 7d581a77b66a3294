"""Arrays in, arrays out: risk and learning from three conditionally independent views."""
