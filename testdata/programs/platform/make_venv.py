"""Make a virtual environment in a folder, and print the path of its interpreter."""

import os
import sys
import venv

if os.name == "nt":
    import _winapi

    # Wine 8 aborts in this call, and shutil does without it.
    vars(_winapi).pop("CopyFile2", None)

venv.create(sys.argv[1], symlinks=os.name != "nt")
print(os.path.join(sys.argv[1], "Scripts/python.exe" if os.name == "nt" else "bin/python"))
