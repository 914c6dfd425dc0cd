"""What the service tells the outside: notifications, chat and Webex threads."""
