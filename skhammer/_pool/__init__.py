"""Candidates, splits and the fitting of their product."""
