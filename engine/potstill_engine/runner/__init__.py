"""The process that a job runs in: forked from a warm template, then confined."""
