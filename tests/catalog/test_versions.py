import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner import Target, solve
from provisioner._base.errors import InputError
from provisioner.model.versions import need_from_text, vendor_version, version_range


def test_vendors_numbers_sort_and_keep_their_text():
    texts = ["8.2.RC1", "8.3.RC1", "8.3.RC2", "8.5.0", "9.1.0", "9.1.0.B150", "25.7.rc1.6", "535.104.05"]
    assert [str(version) for version in sorted(map(vendor_version, reversed(texts)))] == texts


@pytest.mark.parametrize(
    ("wanted", "version", "holds"),
    [
        ("9.1", "9.1.1", True),
        ("9.1.0", "9.1.1", False),
        ("8.3.rc1", "8.3.RC1", True),
        ("<=8.3", "8.3.RC2", True),
        (">=26.0", "26.0.RC1", True),
        (">=525.60.13", "525", True),
        (">=525.60.13", "525.53", False),
        (">=580", "575.57.08", False),
        (">=3.3.5", "3.3.5-server", True),
        (">=3.9,<=3.13", "3.10", True),
        ("~=9.0.0", "9.1.0", False),
        ("!=12.0", "12.1", True),
    ],
)
def test_vendor_ranges(wanted, version, holds):
    assert version_range(wanted, pep440=False).contains(version) is holds


@given(st.text("0123456789.*,=<>!~+-rcpost ²\n", max_size=14), st.booleans())
def test_any_range_is_refused_or_survives_being_printed(text, pep440):
    try:
        parsed = version_range(text, pep440=pep440)
    except InputError:
        return
    assert version_range(str(parsed), pep440=pep440).contains("1.0") == parsed.contains("1.0")


@given(st.lists(st.from_regex(r"[0-9]{1,2}\.[0-9]{1,2}\.(RC)?[0-9]", fullmatch=True), min_size=2, max_size=2))
def test_ranges_agree_with_the_order(pair):
    first, second = pair
    assert version_range(f"<{second}", pep440=False).contains(first) == (vendor_version(first) < vendor_version(second))


@pytest.mark.parametrize(
    ("profile", "requirement", "good", "bad"),
    [
        ("atlas-800i-a2", "mindie-sd", "25.7.rc1.6", "25.0.rc1"),
        ("b200", "transformer-engine", "580.65.06", "570.86.10"),
    ],
)
def test_what_a_stack_needs_can_be_held_against_a_machine(profile, requirement, good, bad):
    need = solve([requirement], Target(profile)).needs["driver"]
    assert (need_from_text(need).is_met_by(good), need_from_text(need).is_met_by(bad)) == (True, False)


@pytest.mark.parametrize("versions", [">581,<590", ">580.65.06,<581", ">=581,!=581,<583"])
def test_a_driver_range_with_no_known_bound_inside_it_is_supported(versions):
    assert solve([f"driver{versions}", "torch"], Target("h100")).verdict == "supported"
