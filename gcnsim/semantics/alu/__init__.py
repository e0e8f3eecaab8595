"""The handlers of the scalar and vector ALUs."""
