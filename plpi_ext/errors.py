"""The errors that the commands print as one line, without a traceback."""


class InputError(ValueError):
    """A file or a setting cannot be used. The message names it and the cause."""


class UnreadableImage(InputError):
    """An image file is damaged, so that work on the others can go on."""


class DivergedError(RuntimeError):
    """Training has produced nothing but non-finite gradients for many steps."""


class WriteError(OSError):
    """The disk has no room for a file. What was finished before it is intact."""


def first_line(error: BaseException) -> str:
    """A library's message, cut to what fits in one of ours."""
    return str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
