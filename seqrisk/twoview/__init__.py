"""Semi-supervised learning from two conditionally independent views."""
