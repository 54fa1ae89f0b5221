"""The `torchdoctor` program."""

import os
import sys


def main() -> None:
    # The probes must see the user's folder and PYTHONPATH, which may be the fault. Our own imports must not.
    users = {"", *(os.path.normpath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep))}
    if __name__ == "__main__" and sys.path and os.path.isdir(sys.path[0]) and not os.environ.get("PYTHONSAFEPATH"):
        users.add(sys.path[0])
    sys.path.sort(key=lambda entry: entry in users and entry != os.path.dirname(os.__file__))
    from torchdoctor.cli import program

    sys.exit(program.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
