"""A tagger that is trained in seconds, and learns about new words from text without labels.

a word's description    spelling, lexicon, contexts -> inputs
the network             network, with its arithmetic in _kernels and _products
training                recipes, augmentation -> training
the whole               model, storage
"""

from seqrisk.taggers.window.model import WindowTagger

__all__ = ["WindowTagger"]
