from tests.corpus.conftest import save

__all__ = ["save"]
