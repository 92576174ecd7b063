"""A file appears whole or not at all, and no draft is left behind."""

import pytest

from xunmix.files import atomic_write


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "a"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"}
    with atomic_write(path) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert contents(tmp_path) == {"a": "new"}


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(FileExistsError), atomic_write(path, replace=False) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert contents(tmp_path) == {"a": "theirs"}
