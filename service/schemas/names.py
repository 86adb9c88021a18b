"""What can refer to a job: its id, or the name that its user gave it."""

MAX_NAME_LENGTH = 200


def is_job_reference(text: str) -> bool:
    """Whether it is safe as one part of a URL's path, or of a file's."""
    has_slash = "/" in text or "\\" in text
    is_empty = not text.strip(". ")
    return len(text) <= MAX_NAME_LENGTH and text.isprintable() and not (is_empty or has_slash)
