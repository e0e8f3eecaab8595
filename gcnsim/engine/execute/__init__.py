"""Run a translated program: start waves, schedule them, and say why they halted."""
