"""Snapshots as files: stored, made safe to post, and compared."""
