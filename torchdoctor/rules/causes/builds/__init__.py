"""Packages that were built for another torch, NumPy, Python or platform, and builds that fail."""
