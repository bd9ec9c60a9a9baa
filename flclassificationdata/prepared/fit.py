"""How a real site's file fits a study. All of it may quote cells, and is for the site's eyes."""

from dataclasses import dataclass
from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.own.mends import PinnedForm, Reading
from flclassificationdata.own.site import entries
from flclassificationdata.prepared.remote import check_site
from flclassificationdata.settings import DataSettings


@dataclass(frozen=True)
class FileFit:
    reading: Reading  # with its form, unless none was given and the file cannot be read
    misfits: list[str]  # each in sentences, and then the lines of site.toml that would mend it
    notes: list[str]


def fit_of(settings: DataSettings, site: str, path: Path, reading: Reading) -> FileFit:
    """The file fits if there is no misfit. Then, and only then, `prepare_site` reads it."""
    try:
        source = check_site(settings, site)
        if source.kind == "parties":
            first = site == source.sites[0]
            meta = entries.read_party(path, settings, reading, holds_labels=first).meta
        else:
            meta = entries.read(path, settings, reading).meta
    except InputError as error:
        return FileFit(reading, [str(error)], [])
    if reading.form is None:
        reading = reading.model_copy(update={"form": PinnedForm.model_validate(meta["form"])})
    left_out = [f"Left out: {count:,} ({reason})." for reason, count in meta["dropped"].items()]
    return FileFit(reading, meta["misfits"], [*left_out, *meta["notes"], *meta["warnings"]])
