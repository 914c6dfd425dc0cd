"""A folder is a package if it has servers of its own, which pytest then stops as it leaves the folder."""
