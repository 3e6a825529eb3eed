"""Exit statuses that a pipeline can tell apart. Click itself uses 2, for a faulty command line."""

import sys

import potstill

ERROR = 1
JOB_FAILED = 3
GOAL_NOT_MET = 4
INTERRUPTED = 130


def unless_goal_met(job: potstill.Job) -> None:
    if job.report and job.report.goal and job.report.goal.met is False:
        sys.exit(GOAL_NOT_MET)
