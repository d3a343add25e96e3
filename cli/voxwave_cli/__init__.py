"""The ``voxwave`` command.

``entry`` loads next to nothing, and ``main`` nothing heavier than click: a warm call must not wait
for click, nor ``--help`` for NumPy. Functions import the library when they run.
"""

import time

#: When the command started, as near as Python can tell.
STARTED = time.perf_counter()
