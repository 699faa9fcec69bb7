"""The choice of method, the forecast, the diagnostics and the recall audit."""
