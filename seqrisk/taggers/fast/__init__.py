"""The fast tagger: a small convolutional CRF, made to be taught by a slow and accurate tagger.

a word's inputs     subwords, and the window tagger's spelling features
the network         network, with its loops in _kernels
training            training
the whole           model
"""

from seqrisk.taggers.fast.model import FastTagger

__all__ = ["FastTagger"]
