import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner._base.errors import InputError
from provisioner._base.text import decode, printable, read_text

TEXT = "# 依赖\ntorch==2.10.0\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_saved_form_reads_alike(encoding, newline):
    coloured = TEXT.replace("torch", "\x1b[1;32mtorch\x1b[0m")
    assert decode(coloured.replace("\n", newline).encode(encoding), "file") == TEXT


def test_a_file_over_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(b"x" * (2**20 + 1))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_text(tmp_path / "big", limit=2**20)


@given(st.binary(max_size=40))
def test_any_bytes_are_refused_or_safe_to_show(data):
    try:
        shown = printable(decode(data, "file"))
    except InputError:
        return
    assert not set(shown) & set("\x00\x07\x1b\r\x9b")


def test_secrets_in_urls_are_masked():
    assert printable("see https://me:p@ss@host/x?token=1 now") == "see https://****@host/x?**** now"
