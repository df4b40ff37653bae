"""The steps that turn internal files into public ones, and edits to those back again."""
