import pytest

from lkmnd.report.elements import Figure


@pytest.fixture
def undrawn(monkeypatch):
    """The page is written, but its figures are left blank."""
    monkeypatch.setattr(Figure, "draw", lambda _, *formats: dict.fromkeys(formats, b""))
