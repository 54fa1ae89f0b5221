"""What a binary says, and where each system's loader would look. Nothing here loads or runs a file."""
