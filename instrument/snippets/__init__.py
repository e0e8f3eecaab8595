"""The snippets that a tool can insert, and the arguments that it can pass to them."""
