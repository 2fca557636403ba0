"""Segment reductions, and the steps from which every gradient is built."""
