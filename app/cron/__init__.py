"""The cron evaluator, and the timetables of schedules."""
