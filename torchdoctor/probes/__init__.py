"""The scripts that run in a child, where native code may crash, hang or print, and their one runner."""
