"""One module for each group. README.md says what a group must have."""
