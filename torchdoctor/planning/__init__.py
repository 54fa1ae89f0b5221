"""From changes to steps that work on this machine, and from all of them to one plan."""
