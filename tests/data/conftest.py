import pytest


@pytest.fixture
def clean(frame):
    frame["timestamp"] = frame.timestamp.dt.as_unit("s")
    return frame[::10].reset_index(drop=True)
