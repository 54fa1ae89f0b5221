"""From a machine to a Snapshot. This is the only stage of a diagnosis that touches the machine, and it only reads."""
