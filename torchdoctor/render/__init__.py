"""From a Report to text or Markdown. Standard library only. What came from logs and files stays text."""
