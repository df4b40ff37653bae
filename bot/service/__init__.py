"""The server, with one package for each feature."""
