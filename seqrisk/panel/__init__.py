"""Any number of taggers, pooled into one posterior.

members, pooled     pooling -> panel
held-out output     cross_fitting
from a posterior    decoding (tags), spans -> confidences (of anyone's tags and entities)
"""
