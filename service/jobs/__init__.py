"""Submitting, planning, extending and deleting jobs."""
