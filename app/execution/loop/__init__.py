"""A model and its tools, called in turn until the model answers. It goes on from the journal on any worker."""
