# The image's server file: see docs/reference/server.md. Agreements and mirror files go beside it, but no secret does.
version: 1
