"""One C99 source file and its header."""
