import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner._base.errors import OutsideError
from provisioner.index.client import IndexClient
from provisioner.index.pages import parse_page
from provisioner.index.settings import Indexes, discover_connection
from tests.support.wheels import wheel


def test_the_default_index_is_pips_own(monkeypatch):
    from pip._internal.models.index import PyPI

    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    assert discover_connection().index_url == PyPI.simple_url


def test_uvs_default_index_and_its_credentials(monkeypatch, tmp_path):
    (tmp_path / "uv.toml").write_text('[[index]]\nname = "corp"\nurl = "https://corp.example/simple"\ndefault = true\n')
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("UV_INDEX_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "p@ss")
    connection = discover_connection()
    assert connection.index_url == "https://me:p%40ss@corp.example/simple"
    assert "ss@" not in repr(connection) + repr(Indexes(connection.index_url))


def test_credentials_go_to_their_own_host_alone(index, vendor_index):
    index.add(wheel("app", "1.0")).login = vendor_index.login = "me:secret"
    client = IndexClient(Indexes(index.url.replace("://", "://me:secret@")), {"vendor": vendor_index.url})
    assert len(client.files("app")) == 1
    with pytest.raises(OutsideError, match="401"):
        client.files("app", "vendor")


def test_a_cut_download_resumes(index, tmp_path):
    artifact = wheel("app", "1.0")
    index.add(artifact).fail("cut", times=1)
    IndexClient(Indexes(index.url), {}).http.download(index.file_url(artifact), tmp_path / "got", artifact.sha256)
    assert ((tmp_path / "got").read_bytes(), index.bytes_sent) == (artifact.data, len(artifact.data))


def test_a_page_cannot_name_a_local_file_or_a_path():
    page = b'<a href="file:///etc/a-1-py3-none-any.whl">x</a><a href="..%2Fb-1.whl">y</a>'
    files = parse_page("https://index.example/a/", "text/html", page)
    assert all("/" not in file.name for file in files)
    with pytest.raises(OutsideError, match="local file"):
        _ = files[0].url


FRAGMENTS = [
    '{"files":',
    "[",
    "]",
    "{",
    "}",
    '"filename":',
    '"url":',
    '"a-1.whl"',
    "1",
    ",",
    "<a href=",
    "'//['",
    ">",
    "<![",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12), st.sampled_from(["json", "html"]))
def test_any_page_is_read_or_is_an_outside_failure(fragments, kind):
    try:
        files = parse_page("https://index.example/a/", kind, "".join(fragments).encode())
    except OutsideError:
        return
    assert all(file.name[0].isalnum() for file in files)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_range_is_streamed(index, ranges):
    artifact = wheel("app", "1.0")
    index.add(artifact).ranges = ranges
    http = IndexClient(Indexes(index.url), {}).http
    assert b"".join(http.stream(index.file_url(artifact), 10, 200)) == artifact.data[10:200]
    assert b"".join(http.stream(index.file_url(artifact))) == artifact.data
