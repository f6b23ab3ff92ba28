"""Setting up a server's process."""

import subprocess
import sys

READ_ONLY_BUT_FOR_THE_DATA = """
import os, sys, tempfile
from npuscope.cli.startup import prepare_process

os.environ.pop("TMPDIR", None)
tempfile._candidate_tempdir_list = lambda: [os.environ.get("TMPDIR", "/absent")]
prepare_process(data_dir=sys.argv[1])
print(tempfile.gettempdir())
"""


def test_with_no_temporary_folder_the_data_folder_serves_as_one(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", READ_ONLY_BUT_FOR_THE_DATA, tmp_path], text=True)
    assert printed == f"{tmp_path}\n"
