"""A plain model of the sidecar, for random histories. Each file here is one part of it.

To add a kind of fact, write a subclass of `Model` with a `@rule` that makes it happen and a
`check_...` method that says what must then be shown. Add it to the bases in `test_stateful.py`.
"""
