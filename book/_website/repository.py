"""Where the repository is published."""

import os
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit


def web_address(remote: str) -> str | None:
    """The page of a git remote, without any credentials. A folder or an SSH alias has none."""
    url = urlsplit(re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", remote))  # From user@host:path.
    path = url.path.rstrip("/").removesuffix(".git")
    if url.scheme in ("http", "https"):
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
    if url.scheme in ("ssh", "git") and "." in (url.hostname or ""):
        return f"https://{url.hostname}{path}"
    return None


def address() -> str | None:
    """The repository's page, from the GitHub workflow's environment or the remote `origin`."""
    server, name = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
    if server and name:
        return f"{server}/{name}"
    command = ["git", "config", "remote.origin.url"]
    try:
        remote = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    except FileNotFoundError:  # The book also builds from an archive, where there may be no git.
        return None
    return web_address(remote.stdout.strip())
