"""Runs a command, then prints its peak memory in bytes on a line of its own.

A child's peak starts from its parent's, so the parent has to be as small as this.
"""

import os
import sys

if __name__ == "__main__":
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    print(f"\n{usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024)}")
    sys.exit(os.waitstatus_to_exitcode(status))
