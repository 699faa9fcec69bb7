"""Sampling, the choice of method, the forecast and the recall audit."""
