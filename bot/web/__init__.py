"""The HTTP server. Its routes parse a request, call one feature, and render the result."""
