"""The ``voxwave`` command.

Importing this package loads click and nothing heavier: ``--help`` must not wait for NumPy.
Functions import the library when they run.
"""

import time

#: When the command started, as near as Python can tell.
STARTED = time.perf_counter()
