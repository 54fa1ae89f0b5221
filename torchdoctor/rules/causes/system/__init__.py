"""The machine's limits and network, and the ranks of a job."""
