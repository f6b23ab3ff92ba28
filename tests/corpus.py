"""Access to the folder of real files that NPUSCOPE_CORPUS names."""

import os
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("NPUSCOPE_CORPUS", "")).resolve()
TWO_RANKS = CORPUS / "exports/torch-text-two-ranks"
needs_corpus = pytest.mark.skipif(not os.environ.get("NPUSCOPE_CORPUS"), reason="NPUSCOPE_CORPUS is not set")
