"""Models, called through Pydantic AI. Importing `conversation` does not load that library."""
