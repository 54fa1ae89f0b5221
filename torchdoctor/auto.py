"""`import torchdoctor.auto` turns the hook on."""

from torchdoctor import hook

hook.install()
