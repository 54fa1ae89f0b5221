"""`import torchdoctor.auto` turns the hook on."""

import torchdoctor

torchdoctor.install_hook()
