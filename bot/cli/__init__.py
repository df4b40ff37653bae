"""The command line. Its commands parse arguments, call one feature, and print the result."""
