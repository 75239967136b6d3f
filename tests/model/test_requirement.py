import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from provisioner import InputError, Target, solve
from provisioner.model.requirement import parse_dependency, parse_requirement, required_name


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Flash_Attn [B, a] (>= 2.1, <3)", "flash-attn[a,b]>=2.1,<3"),
        ("MindIE SD == 3.1.0", "mindie-sd==3.1.0"),
        ("cann==8.2.RC1.alpha002; python_version>'3'", 'cann==8.2.RC1.alpha002 ; python_version > "3"'),
        ("driver==535.104.05", "driver==535.104.05"),
        ("app @ https://example.invalid/app-1.0%2Bcpu-py3-none-any.whl", "app==1.0+cpu"),
    ],
)
def test_spellings(text, written):
    assert str(parse_requirement(text)) == written


@given(st.text(alphabet="ab1.-_ =<>!~,;[]()@*'\"", max_size=20))
def test_any_text_parses_as_packaging_does_or_is_bad_input(text):
    try:
        ours = parse_requirement(text)
    except InputError:
        assert parse_dependency(text.strip()) is None
        with pytest.raises(ValueError):  # noqa: PT011
            Requirement(text)
        return
    if not (ours.has_spaces or ours.has_vendor_versions or ours.url):
        assert Requirement(str(ours)).specifier == ours.specifier
        assert required_name(text) == ours.name


def test_a_refusal_and_its_fix_come_as_values():
    answer = solve(["cuda==13.0"], Target("h100", driver="570"))
    parts = {(part.kind, part.name, part.version) for part in answer.conflict_parts}
    assert parts == {("requirement", "cuda", "13.0"), ("target", "driver", "570")}
    changes = {(part.kind, part.name, part.version) for fix in answer.fixes for part in fix.changed_parts}
    assert ("target", "driver", "580") in changes
