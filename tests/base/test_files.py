"""An interrupted or disk-full write leaves what was there, and nothing else."""

import errno

import pytest

from seqrisk import InputError
from seqrisk._base.display import printable
from seqrisk._base.files import check_output, new_folder, replacing, write_text


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_a_failed_write_changes_nothing(tmp_path, failure, raised):
    write_text(path := tmp_path / "out", "earlier")
    with pytest.raises(raised), replacing(path) as stream:
        stream.write(b"half")
        raise failure
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out", "earlier")]


def test_a_link_and_its_target_s_permissions_survive(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_text(link, "new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert target.stat().st_mode & 0o777 == 0o600


def test_an_output_cannot_be_an_input(tmp_path):
    (path := tmp_path / "text").touch()
    with pytest.raises(InputError, match="also an input"):
        check_output(path, [tmp_path / "." / "text"])


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\u202eé\n") == "a\\x1b[2J\\u202eé\n"


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path):
    """A mount point cannot be renamed over, nor on Windows any folder."""
    before = tmp_path.stat().st_ino
    with new_folder(tmp_path) as draft:
        (draft / "model").write_text("trained")
    assert (tmp_path.stat().st_ino, [p.name for p in tmp_path.iterdir()]) == (before, ["model"])


def test_finished_work_is_kept_if_it_cannot_be_moved(tmp_path):
    with (
        pytest.raises(InputError, match="kept as") as caught,
        new_folder(tmp_path / "out") as draft,
    ):
        (draft / "model").write_text("trained")
        (tmp_path / "out").write_text("in the way")
    assert str(draft) in str(caught.value)
    assert (draft / "model").read_text() == "trained"
