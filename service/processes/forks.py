"""For processes that `multiprocessing` starts."""

import multiprocessing
import os
import threading


def end_with_parent() -> None:
    """However the parent ends."""
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
