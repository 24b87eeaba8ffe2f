"""The error that a user can fix."""


class UserError(Exception):
    """Its message says what is wrong, where, and what to do. It is shown without a traceback."""
