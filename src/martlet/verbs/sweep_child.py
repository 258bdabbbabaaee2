"""`python -m martlet` for a sweep's processes: they end if the one that started them is killed."""

import os
import runpy
import threading
import time

WATCH_SECONDS = 0.5


def end_with_parent() -> None:
    """An orphan gets a new parent, except on Windows."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    end_with_parent()
    runpy.run_module("martlet", run_name="__main__", alter_sys=True)
