"""What starts a run. Each part imports only those below it:

dry_run                          what a sample delivery would do
webhooks | events | schedules    where deliveries and occurrences come in; a webhook request is verified here
deliveries                       the one path on to admission, and the log
rules                            whether a trigger wants a delivery
"""
