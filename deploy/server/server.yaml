# The image's server file: see docs/operating.md. Agreements and mirror files go beside it, but no secret does.
version: 1
