"""What is said of an invalid tokens file."""

from pathlib import Path

import pytest

from exporter.config.tokens import parse_tokens
from exporter.errors import UserError


@pytest.mark.parametrize("entry", ["SECRET: {sees_all: true}", "bot SECRET:", "SECRET: one"])
def test_a_token_in_the_place_of_a_name_is_not_quoted(entry):
    with pytest.raises(UserError, match=r"^tokens:2: ") as raised:
        parse_tokens(Path("tokens"), f"first: one\n{entry}".encode())
    assert "SECRET" not in str(raised.value)
