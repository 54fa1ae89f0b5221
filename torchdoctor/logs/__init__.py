"""Error text and logs, as Failures and facts. Standard library only: the hook runs this in the user's process."""
