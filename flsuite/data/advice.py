"""Notes on data keys that a private run would do well to state."""

from flclassificationdata.names import listed
from flclassificationdata.prepared.dataset import Dataset, Description
from flsuite.analyses.private.wording import unit_of
from flsuite.learning.ranges import unbounded
from flsuite.privacy.categories import CategoryThreshold, share_of
from flsuite.settings import Settings

# Training rows times epsilon. Below it, a survey's noise rivals the rows in a tail.
_SMALL = 20_000


def privacy_notes(settings: Settings, data: Description, rows: int | None = None) -> list[str]:
    """`rows` are those that train, where the data do not tell and the sites have."""
    privacy, notes = settings.privacy, list[str]()
    if not privacy.record_level:
        return notes
    if settings.data.remote and settings.data.person and len(data.sites) > privacy.sites_per_row:
        notes.append(
            "No site can tell who is known at another. Epsilon holds for a person at no more "
            f"sites than privacy.sites_per_row, which is {privacy.sites_per_row}."
        )
    threshold = CategoryThreshold.of_run(settings, data.schema)
    if settings.analyses_only:  # each table says for itself where a range would help
        return [*notes, _of_analyses(settings, threshold)] if threshold else notes
    if threshold:
        notes.append(
            f"A private run spends a fifth of its budget on choosing categories, and counts those "
            f"of fewer than about {threshold.rows:,.0f} training rows as one. Listing them, as in "
            'data.categories = ["COLUMN=CATEGORY"], spares both.'
        )
    if isinstance(data, Dataset):
        rows = data.training_rows
    names = [data.schema.columns[i] for i in unbounded(data.schema)] if data.schema.columns else []
    if names and rows is not None and rows * privacy.value("epsilon") < _SMALL:
        notes.append(
            "On so few rows, public bounds would help the private runs, which spend budget on "
            f"finding the columns' ranges ({listed(names, 10)}). Give them as in "
            f'data.ranges = ["{names[0]}=LOW..HIGH"], from what is known without the rows.'
        )
    return notes


def _of_analyses(settings: Settings, threshold: CategoryThreshold) -> str:
    return (
        f"The analyses spend {share_of(settings):.0%} of their budget on choosing categories, and "
        f"take those of fewer than about {threshold.rows:,.0f} {unit_of(settings)} for empty "
        'cells. Listing them, as in data.categories = ["COLUMN=CATEGORY"], spares both.'
    )
