"""What is stored about a pull request, and how its snapshot is put together."""
