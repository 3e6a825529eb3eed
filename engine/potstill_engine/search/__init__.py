"""Chooses among trials. A plain job has one; a goal or a sweep has several."""

from potstill_engine.search.candidates import Candidate, ladders, listed
from potstill_engine.search.searcher import Outcome, Searcher

__all__ = ["Candidate", "Outcome", "Searcher", "ladders", "listed"]
