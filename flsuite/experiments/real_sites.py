"""The study for real sites that `flsuite compare` writes, from the data that it saw.

Their server sees no row, so the study must state all that a table or a folder would have told.
"""

from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column, declared_columns, entries_for
from flclassificationdata.names import header_key, listed
from flclassificationdata.own.conversions import as_mends
from flclassificationdata.own.identifiers import is_named_as_place
from flclassificationdata.resolve import positive_class, site_names
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Entry
from flsuite.deploy.bundles import LEAST_SHARING, LINK_PORT
from flsuite.experiments.selection import Keys
from flsuite.experiments.study_draft import PRIVATE, SHARED, Draft
from flsuite.report.wording.formatting import printable

FILE_NAME = "real-sites.toml"

_LEAST_PERSONS = 10  # of a category that is named
_HEAD = (
    "Written by `flsuite compare`. Copy it into the server's folder from `flsuite deploy init`, "
    "and run it there with `flsuite run`. Every site and the model will see all that it names."
)
_NO_NOISE = "It has masks but no privacy noise, so its model and figures can give rows away."
_REMARKS = {
    "data.sites": "These must be the names given to `deploy init`.",
    "privacy.epsilon": (
        "A smaller epsilon is more private. For an exact study in its place, delete the lines that "
        "start with `privacy.`. Its model and figures can then give rows away."
    ),
    "privacy.noise": "Each site adds a share of the noise, and trusts the others to add theirs.",
}
_ASK_FOR_RANGES = (
    "Public bounds make a model with noise far better. Fill them in from the code book, never from "
    "the rows, and remove the # before them."
)
# Each real site brings its own rows, the columns are stated in full, and masks come unasked.
_NOT_THERE = {"seeds", "audit", "ray.address", "secagg", "evaluate_every", "privacy.scores"}
_NOT_THERE |= {"leave_site_out"} | {
    f"data.{key}"
    for key in (
        *("path", "files", "folders", "site", "clients", "partition", "partitioner", "alpha"),
        *("exclude", "categorical", "convert", "person", "split", "encoding", "folds"),
    )
}


def study_text(draft: Draft, data: DataSettings, content: Entry) -> str:
    """The private arm, or else the federated one. An InputError says why sites could not run it."""
    meta = content.meta
    if meta["kind"] not in ("mail", "table"):
        raise InputError("real sites hold mail or tables")
    sites = data.sites or site_names(data)
    given = draft.top | draft.arms.get(PRIVATE, draft.arms["federated"])
    if len(sites) >= LEAST_SHARING:
        shared = draft.arms.get(SHARED, {})
        given |= {
            key: shared[key] for key in ("privacy.noise", "privacy.colluders") if key in shared
        }
    keys = {key: value for key, value in given.items() if key not in _NOT_THERE}
    keys |= {"engine": "deployment", "superlink.address": f"127.0.0.1:{LINK_PORT}"}
    keys |= {"superlink.ca": "ca.crt", "data.remote": meta["kind"], "data.sites": sites}
    keys |= {"data.classes": meta["classes"]} if meta["classes"] else {}
    if positive := positive_class(data, meta["classes"], content.arrays["labels"]):
        keys["data.positive"] = positive
    real = Draft(keys, {}, dict(_REMARKS))
    if usual := data.encoding_at():
        real.top["data.encoding"] = usual
    if meta["kind"] == "table":
        _state_persons(real, data, content)
        _state_columns(real, data, content)
    real.runs()
    head = _HEAD if PRIVATE in draft.arms else f"{_HEAD} {_NO_NOISE}"
    return real.text(head) + _for_site_files(real, data, meta.get("label"))


def _state_persons(real: Draft, data: DataSettings, content: Entry) -> None:
    """A real site numbers its own persons anyway, and takes no grouped split beside them."""
    if not data.person:
        real.top |= {"data.split": data.split} if data.split == "grouped" else {}
        return
    place, _, name = data.person.partition("+")
    is_place = header_key(place) == header_key(data.site or "") or is_named_as_place(place)
    real.top["data.person"] = name if name and is_place else data.person
    if (sites := content.meta.get("sites_per_person", 1)) > 1 and not data.clients:
        real.top.setdefault("privacy.sites_per_row", sites)


def _for_site_files(real: Draft, data: DataSettings, label: str | None) -> str:
    """Comments with the lines that take the place of one site's entries in the study."""
    sites, named = real.top["data.sites"], [*real.top.get("data.columns", []), label]
    lines: dict[str, list[str]] = {site: [] for site in sites}
    for site in sites:
        if (own := data.encoding_at(site)) != data.encoding_at():
            lines[site] += [f'encoding = "{own}"']
    mends = as_mends(data.convert or [], list(filter(None, named)), sites)
    for (site, column), mend in mends.items():
        lines[site] += mend.lines(column).splitlines()
    return "".join(
        f"# {printable(line)}\n" if line else "\n"
        for site, own in lines.items()
        if own
        for line in ["", f"The site {site} needs these lines in its site.toml, below [node]:", *own]
    )


def _state_columns(real: Draft, data: DataSettings, content: Entry) -> None:
    """No median, range or rare category is taken from the rows."""
    found = [Column(**each) for each in content.meta["columns"]]
    declared = declared_columns(data, [column.name for column in found])
    values = content.arrays["values"]
    persons = content.arrays.get("persons", np.arange(len(values)))
    columns = [
        column if column.name in declared else _without_rare(column, values[:, place], persons)
        for place, column in enumerate(found)
    ]
    kept = [c for c in columns if not (c.has_other or c.reads_limits or c.categories == [])]
    if not kept:
        raise InputError("no column has plain numbers, or a few common categories")
    others = [content.meta["label"], data.duration, real.top.get("data.person")]
    real.top |= _keys_of(kept, data, list(filter(None, others)), content.meta["gap_codes"])
    if left_out := [column.name for column in columns if column not in kept]:
        real.remarks["data.columns"] = (
            f"Left out, for many or rare categories, or for cells such as <5: {listed(left_out)}."
        )
    if cut := [column.name for column in kept if column not in found]:
        real.remarks["data.categories"] = (
            f"Categories of fewer than {_LEAST_PERSONS} persons are left out, in {listed(cut)}. "
            "Add them from the code book, or have each site map them in its own configuration."
        )
    unbounded = [c.name for c in kept if c.categories is None and not c.bounds]
    if unbounded and "privacy.epsilon" in real.top:
        real.blanks["data.ranges"] = [f"{name}=LOW..HIGH" for name in unbounded]
        real.remarks["data.ranges"] = _ASK_FOR_RANGES


def _without_rare(column: Column, values: Array, persons: Array) -> Column:
    if column.categories is None or column.has_other:
        return column
    common = [
        category
        for place, category in enumerate(column.categories)
        if len(np.unique(persons[values == place])) >= _LEAST_PERSONS
    ]
    return replace(column, categories=common)


def _keys_of(
    columns: list[Column], data: DataSettings, others: list[str], found: dict[str, dict[str, int]]
) -> Keys:
    """Of the codes for gaps that were `found`, a rare one is left for its site to find."""
    entries = [
        *(data.missing or []),
        *(
            f"{column.name}={code}"
            for column in columns
            for code in column.missing
            if found.get(column.name, {}).get(code, _LEAST_PERSONS) >= _LEAST_PERSONS
        ),
    ]
    names = [*(column.name for column in columns), *others]
    keys = {
        "data.columns": [column.name for column in columns],
        "data.categories": [f"{c.name}={each}" for c in columns for each in c.categories or []],
        "data.missing": entries_for(list(dict.fromkeys(entries)), names),
    }
    return {key: value for key, value in keys.items() if value}
