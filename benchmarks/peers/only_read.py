"""The floor: reads each file that is named on standard input, and does nothing with it."""

import os
import sys

for path in sys.stdin.read().splitlines():
    file = os.open(path, os.O_RDONLY)
    while len(os.read(file, 1 << 16)) == 1 << 16:
        pass
    os.close(file)
