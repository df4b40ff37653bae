"""The wording of comments and checks, and the escaping of users' text."""
