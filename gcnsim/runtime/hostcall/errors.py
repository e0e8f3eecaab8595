"""How the services blame a kernel."""


class BadRequest(Exception):
    """The kernel asked for something that cannot be done. The launch reports it as a trap."""
