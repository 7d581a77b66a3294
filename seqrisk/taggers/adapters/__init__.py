"""Other libraries' models as `Tagger`s, one module per library. `taggers.load` picks among them."""
