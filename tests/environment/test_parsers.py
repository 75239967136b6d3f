import csv
import hashlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.environment.records import parse_record, record_digest, record_path

RAW = hashlib.sha256(b"").digest()
DIGEST = record_digest("sha256", RAW)
PATHS = st.text(st.sampled_from('ab/., "\u00e9'), min_size=1)


@given(
    st.lists(st.tuples(PATHS, st.sampled_from([DIGEST, ""]), st.integers(0, 2**40))), st.sampled_from(["\n", "\r\n"])
)
def test_a_record_reads_as_the_csv_module_wrote_it(rows, ending):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows(rows)
    assert parse_record(text.getvalue()) == (rows, True)


@given(st.text(st.sampled_from('a,"=\n\r\x00-9\u00b2\u0663/.') | st.characters()))
def test_any_text_is_a_record_of_usable_rows(text):
    for path, digest, size in parse_record(f"a,sha256={text},1\n{text}")[0]:
        assert "\0" not in path
        assert size >= -1
        assert digest.partition("=")[0] in ("", "sha256", "sha384", "sha512")


@pytest.mark.parametrize("written", [DIGEST + "=", f"sha256={RAW.hex()}"])
def test_digests_of_careless_build_tools(written):
    assert parse_record(f"a,{written},0")[0] == [("a", DIGEST, 0)]


@given(PATHS)
def test_a_rows_path_has_no_dots_left_to_escape_by(path):
    assert not {"..", "."} & set(record_path("/env/site", path).split("/"))
