"""When the unlabelled loss comes in."""


def unlabelled_ramp(step: int, burn_in: int, ramp: int) -> float:
    """0 for the first `burn_in` steps, then a straight rise to 1 over `ramp` steps."""
    if step < burn_in:
        return 0.0
    return min(1.0, (step - burn_in) / ramp) if ramp else 1.0
