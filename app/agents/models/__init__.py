"""Models, called through Pydantic AI. Imported only when one is configured."""
