"""Which rows a model has learned from, over all the runs that led to it."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel


class SourceFiles(BaseModel):
    """The files that one run read: an experiment's, or one real site's."""

    digest: str | None  # a private model's file holds none
    sites: list[str] | None = None  # those of them that trained, if not all
    time: str | None = None  # `data.time`, and the period as ISO dates: `since` <= time < `before`
    since: str | None = None
    before: str | None = None

    @classmethod
    def of(
        cls, settings: Mapping[str, Any], digest: str | None = None, sites: list[str] | None = None
    ) -> "SourceFiles":
        """With the days of the rows that a run of these settings trains on."""
        keys = settings["data"]
        on_all_rows = settings.get("final_fit") or settings.get("leave_site_out")
        held_from = None if on_all_rows else keys.get("test_since")
        since, before = keys.get("since"), held_from or keys.get("before")
        return cls(digest=digest, sites=sites, time=keys.get("time"), since=since, before=before)

    def is_apart_in_time(self, other: "SourceFiles") -> bool:
        """Whether no row can be in both, whatever the files hold."""
        pairs = (self.before, other.since), (other.before, self.since)
        return self.time == other.time and any(a and b and a <= b for a, b in pairs)

    def may_overlap(self, other: "SourceFiles") -> bool:
        """Whether there is a site and a time that both took."""
        shared = not (self.sites and other.sites) or bool({*self.sites} & {*other.sites})
        return shared and not self.is_apart_in_time(other)

    def repeats(self, other: "SourceFiles") -> bool:
        """Whether the two read the very same files there."""
        return self.digest is not None and self.digest == other.digest and self.may_overlap(other)
