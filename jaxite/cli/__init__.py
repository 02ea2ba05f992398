"""The command line. It uses the library's public names only."""
