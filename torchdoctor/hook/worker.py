"""The child that diagnoses for a user's process: a Request on stdin, a Report on stdout."""

from __future__ import annotations

import json
import sys

from torchdoctor import doctor
from torchdoctor.model import codec
from torchdoctor.model.errors import InputError
from torchdoctor.model.request import Request
from torchdoctor.probes import children


def main() -> None:
    with children.ended_on_exit():
        try:
            report = doctor.diagnose(codec.decode(Request, json.load(sys.stdin)))
        except (InputError, codec.DecodeError) as error:
            sys.exit(str(error))
    print("\n" + json.dumps(codec.encode(report)))  # on a line of its own: start-up code may have printed too
