"""What exists only as a request or a reply. A lower layer's model that the API shows as it is stays there."""
