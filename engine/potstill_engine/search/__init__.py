"""Chooses among trials. A plain job has one; a goal or a sweep has several."""

from potstill_engine.search.searcher import Outcome, Searcher
from potstill_engine.search.workshop import Candidate, Product, Workshop

__all__ = ["Candidate", "Outcome", "Product", "Searcher", "Workshop"]
