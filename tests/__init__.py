"""The test suite. Its directories and files mirror `src/earmark`."""
