"""Work out which original instruction each of a second kernel's stands for."""
