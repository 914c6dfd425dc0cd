"""Events: from CloudEvents senders and from a bus, for the tasks and the steps that listen for them."""
