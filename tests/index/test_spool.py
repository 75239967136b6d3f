import tempfile

from provisioner.index.spool import Spool

BODIES = [b"a" * 100_000, b"few", b"b" * 200_000]


def test_each_page_comes_back_whole_in_any_order():
    spool = Spool()
    readers = [spool.keep(body) for body in BODIES]
    assert [read() for read in reversed(readers)] == BODIES[::-1]


def test_without_a_temporary_folder_the_pages_stay_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert [Spool().keep(body)() for body in BODIES] == BODIES
