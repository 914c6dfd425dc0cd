"""Task definitions: what runs, for whom, and on which trigger."""
