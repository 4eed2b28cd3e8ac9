"""The accuracy of the drop-ins."""


def rtol_for(pairs: int) -> float:
    """The full sum while that takes no more than a few milliseconds."""
    return 0.0 if pairs <= 2**22 else 9e-10
