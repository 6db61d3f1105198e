"""Repeated experiments, tables and plots."""
