"""From a Snapshot to root causes. Everything here is pure.

`causes/` holds the rules, one module for each family. `select.py` alone picks among what they find.
"""

from torchdoctor.rules import causes as causes  # which registers them
