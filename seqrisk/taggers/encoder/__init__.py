"""Pretrained encoders, frozen, that give each token a vector."""
