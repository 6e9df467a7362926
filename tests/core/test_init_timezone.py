import io

import pytest

from labd.cli.init import choose_timezone


@pytest.mark.parametrize("system_timezone", [None, "UTC", "Etc/UTC"])
def test_utc_from_the_system_is_never_stored_as_the_zone_of_the_lab(system_timezone, monkeypatch, capsys):
    assert choose_timezone(system_timezone, is_interactive=False) is None
    assert "set `timezone`" in capsys.readouterr().out
    monkeypatch.setattr("sys.stdin", io.StringIO("Europe/Berln\neurope/berlin\n"))
    assert choose_timezone(system_timezone, is_interactive=True) == "Europe/Berlin"
    assert 'did you mean "Europe/Berlin"' in capsys.readouterr().out


def test_another_zone_from_the_system_is_stored_without_a_question():
    assert choose_timezone("Asia/Tokyo", is_interactive=True) == "Asia/Tokyo"
