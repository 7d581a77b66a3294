"""Produce a better tagger from unlabelled text. `loop.adapt` shows the whole of it.

teach       teachers, with by_moments and cotraining
targets     targets, soft_labels; certifying for the user's labels
train       trainers/, one for each kind of student
select      selection
report      forecast, report
"""
