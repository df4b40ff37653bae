"""The real server's calls, speed and memory, over loopback. `make bench` runs it."""
