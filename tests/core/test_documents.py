import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.documents import read_document
from labd.core.errors import InvalidError


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_code_fence_round_a_document_is_skipped_and_one_inside_a_text_is_kept(ending):
    lines = ["```yaml", "frames: 3", "notes: |", "  ```", "```", ""]
    assert read_document(ending.join(lines).encode()) == {"frames": 3, "notes": "```\n"}


def test_a_comment_in_json_is_named_as_the_cause():
    with pytest.raises(InvalidError, match="start a comment with #"):
        read_document(b'// tonight\n{\n"frames": 3}')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_break_spaces_are_replaced_only_outside_quoted_and_block_scalars(encoding):
    text = "name:~é~🌙~#~it's\nfiles:\n~~-~'a~b.jpg'\n~~-~\"c~d.jpg\"\nnotes:~|~\n~~5~lx\n"
    assert read_document(text.replace("~", "\xa0").encode(encoding)) == {
        "name": "é 🌙",
        "files": ["a\xa0b.jpg", "c\xa0d.jpg"],
        "notes": "5\xa0lx\n",
    }


@given(st.lists(st.text("\xa0 \"'\\#é🌙\n")))
def test_json_strings_keep_their_no_break_spaces(texts):
    assert read_document(json.dumps({"tags": texts}, ensure_ascii=False).encode()) == {"tags": texts}
