import csv
import hashlib
import io
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from provisioner.environment.collector.elf import Library, NotALibraryError
from provisioner.environment.records import parse_record, record_digest, record_path
from tests.support.elf import shared_library

RAW = hashlib.sha256(b"").digest()
DIGEST = record_digest("sha256", RAW)
PATHS = st.text(st.sampled_from('ab/., "\u00e9'), min_size=1)
SOURCE = """
int puts(const char *), wanted(void), maybe(void) __attribute__((weak));
int given(void) { return puts("x") + wanted() + maybe(); }
"""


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


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_symbols_agree_with_nm(style):
    options = [f"-Wl,--hash-style={style},-rpath,$ORIGIN/../lib,--enable-new-dtags"]
    shared_library("libsample.so.1", SOURCE, options=options)
    library = Library("compiled/libsample.so.1", platform.machine())
    nm = shutil.which("nm") or pytest.skip("there is no nm")
    rows = [
        line.partition(b"@")[0].split()[-2:] for line in subprocess.check_output([nm, "-D", library.path]).splitlines()
    ]
    assert library.defined == {name for kind, name in rows if kind not in b"Uw"}
    assert library.undefined() == {b"puts": "libc.so.6", b"wanted": None}
    assert (library.soname, library.runpath) == ("libsample.so.1", [f"{Path('compiled').resolve()}/../lib"])


@pytest.fixture
def sample():
    return shared_library("libsample.so", SOURCE, options=["-s", "-Wl,-z,noseparate-code,-z,norelro"])


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.floats(0, 0.99), st.binary(min_size=1, max_size=8)), max_size=12), st.booleans())
def test_a_damaged_library_is_passed_over_or_read(sample, damage, cut):
    data = bytearray(sample)
    for place, junk in damage:
        at = int(place * len(data))
        data[at : at + len(junk)] = junk
    Path("damaged.so").write_bytes(data[: at if cut and damage else None])
    try:
        library = Library("damaged.so", platform.machine())
    except NotALibraryError:
        assert damage
    else:
        assert all(isinstance(name, bytes) for name in (*library.defined, *library.undefined()))
