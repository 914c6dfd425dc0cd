"""The Webex bot, and the threads that runs start."""
