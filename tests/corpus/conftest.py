import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a named file, and return its path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
