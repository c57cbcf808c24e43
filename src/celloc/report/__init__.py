"""Pictures of a run, and report.html."""
