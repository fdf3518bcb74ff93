import pytest


@pytest.fixture
def few_postures(monkeypatch, tmp_path):
    monkeypatch.setattr("etude.bodies.own.postures.COUNT", 512)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
