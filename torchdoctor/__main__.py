"""The `torchdoctor` program."""

import gc
import os
import sys


def _demote_users_folders() -> None:
    """The probes must see the user's folder and PYTHONPATH, which may be the fault. Our own imports must not."""
    folders = {"", *map(os.path.normpath, os.environ.get("PYTHONPATH", "").split(os.pathsep))}
    starts_with_cwd = __name__ == "__main__" and not os.environ.get("PYTHONSAFEPATH")  # as `python -m` leaves it
    if starts_with_cwd and sys.path and os.path.isdir(sys.path[0]):
        folders.add(sys.path[0])
    folders.discard(os.path.dirname(os.__file__))  # the standard library keeps its place
    sys.path.sort(key=lambda entry: entry in folders)


def main() -> None:
    _demote_users_folders()
    # We make many objects and little garbage, so the usual collections are wasted, and the last one above all.
    gc.set_threshold(100_000)
    from torchdoctor.cli import program

    status = program.main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
