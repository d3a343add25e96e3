"""Where the command starts: it hands itself to a warm server if one is up, or else runs here."""

import os
import sys

from voxwave_cli.warm.client import Cold, call_server


def main() -> None:
    try:
        os._exit(call_server(sys.argv[1:]))
    except KeyboardInterrupt:  # while it waits for the server
        os._exit(130)
    except Cold as cold:
        reason = str(cold) or None
    from voxwave_cli import main as command

    command.main(reason)
