"""What every domain's use of MongoDB shares."""
