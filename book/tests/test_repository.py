import pytest
from _website import repository

PAGE = "https://example.org/owner/name"


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        (f"{PAGE}.git", PAGE),
        (f"{PAGE}/", PAGE),
        ("https://user:secret@example.org/owner/name.git", PAGE),
        ("git@example.org:owner/name.git", PAGE),
        ("ssh://git@example.org:2222/owner/name.git", PAGE),
        ("alias:owner/name.git", None),
        ("/srv/name.git", None),
        ("file:///srv/name.git", None),
        ("../name", None),
        ("", None),
    ],
)
def test_web_address(remote: str, expected: str | None) -> None:
    assert repository.web_address(remote) == expected


def test_address_in_a_workflow(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://example.org")
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/name")
    assert repository.address() == PAGE
