"""Why a site will not answer, as it tells the server. The words are put together at the server."""

from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from flsuite.protocol.releases import upgrade

_ADVICE = {
    "lacks": f"The site lacks something that this study uses: {upgrade(site_is_older=True)}",
    "earlier release": f"The site runs an earlier release: {upgrade(site_is_older=True)}",
}


class Refusal(BaseModel):
    kind: Literal["declines", "lacks", "earlier release"]
    reason: str
    site: str | None = None  # at first contact, the server cannot tell who is speaking

    @classmethod
    def read(cls, sent: str) -> Self:
        """Up to release 0.3.0, a site sent a sentence."""
        try:
            return cls.model_validate_json(sent)
        except ValidationError:
            return cls(kind="earlier release", reason=sent)

    def __str__(self) -> str:
        said = f"{self.site}: {self.reason}" if self.site else self.reason
        return f"{said}. {_ADVICE[self.kind]}" if self.kind in _ADVICE else said
