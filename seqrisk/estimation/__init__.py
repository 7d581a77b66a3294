"""Say how good a tagger is on new text: one module per method, behind one signature."""
