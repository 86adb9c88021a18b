"""The errors that users see. Each message names the cause and the fix."""


class FoldwiseError(Exception):
    status = 500


class Invalid(FoldwiseError):
    status = 422


class NotFound(FoldwiseError):
    status = 404


class Conflict(FoldwiseError):
    status = 409


class LeaseLost(FoldwiseError):
    status = 410


class OverLimit(FoldwiseError):
    status = 413


class Unavailable(FoldwiseError):
    status = 503
