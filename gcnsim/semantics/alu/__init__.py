"""What the scalar and vector ALUs compute."""
