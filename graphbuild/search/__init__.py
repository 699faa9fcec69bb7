"""Carries out a plan: runs the tasks that are not done, audits, and tops up."""
