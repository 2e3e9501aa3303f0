"""Tests of the site's scripts. They need the built site, so `.ci/site` runs them."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
