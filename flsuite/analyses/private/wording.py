"""What every table with noise says of itself."""

from flsuite.analyses.private.sums import rounded_up
from flsuite.settings import Settings

SPARE = 1.3  # so that as many rows as a table asks for do not fall short by chance


def unit_of(settings: Settings) -> str:
    return "persons" if settings.protects_persons else "rows"


def noise_notes(settings: Settings) -> list[str]:
    notes = ["Every figure has noise, the counts too. The 95% intervals count that noise."]
    if settings.protects_persons:
        notes.append(
            f"Each person ('{settings.data.person}') counts once, by one row drawn at random. So "
            "the counts are of persons, and one with many rows weighs no more than another. "
            "Where such persons differ from the others, so do these figures from those of all rows."
        )
    return notes


def too_few(settings: Settings, what: str, rows: float, needed: float) -> str:
    unit = unit_of(settings)
    remedies = "name fewer columns or analyses, "
    remedies += "" if settings.privacy.shared else 'set privacy.noise = "shared", '
    return (
        f"too few {unit} for intervals that hold, so none are given: {what} needs about "
        f"{rounded_up(needed):,} {unit}, and the noisy count is {max(round(rows), 0):,}. With no "
        f"more of them, {remedies}or raise privacy.epsilon"
    )
