"""Tools for asyncio that know nothing of the product."""
