"""Who could learn what from a run."""

from flsuite.report.officer import promise
from flsuite.report.officer.budget import Spent
from flsuite.report.officer.case import Case
from flsuite.report.wording import formatting


def who_learns(case: Case, spent: Spent) -> dict[str, str]:
    if case.mode == "central":
        found = {"Whoever pools the rows": "Every training row, in full. No noise hides them."}
    else:
        found = {"The server": _server(case)}
    found["Another site"] = _site(case)
    found["Sites that side with the server"] = _colluders(case)
    found[f"Whoever gets {case.product}"] = (
        "Patterns that many rows share, and how the data were encoded, such as the names of "
        f"columns and categories. {_limit(case, ', apart from what is not covered')}"
    )
    found["Whoever has this results folder"] = _folder(case, spent)
    return found


def _limit(case: Case, condition: str = "") -> str:
    if promise.protects(case):
        return f"ε limits what this reveals about any one {case.unit}{condition}."
    return f"Nothing of use limits what this reveals about any one {case.unit}."


def _sharing(case: Case) -> str:
    return ", as long as the sites add their shares of the noise" if case.shared else ""


def _server(case: Case) -> str:
    if case.masks is None:
        whose = "each site's" if case.mode == "federated" else "the training site's"
        sees = f"It sees {whose} answers, and {case.product}."
    else:
        sees = f"It sees the sum of the sites' answers, and {case.product}."
    if case.unit == "client":
        return f"{sees} They have no noise yet, so ε does not limit what it learns."
    if case.masks == "SecAgg+":
        sees += " A server that breaks the protocol may be able to unmask one site's answers."
        if promise.protects(case):
            sees += " They would still have their full noise."
    exact = " It also sees all that is marked “exact” above." if case.exact_figures else ""
    return f"{sees} {_limit(case, _sharing(case))}{exact}"


def _site(case: Case) -> str:
    gets = "the estimates so far" if case.record.analyses_only else "the model as it is trained"
    sees = f"It gets {gets}, and no other site's rows."
    if case.colluders == 0:
        return (
            f"{sees} It knows its own share of the noise and can take it out. This run did not "
            "allow for that, so the stated ε does not hold against a site."
        )
    if case.unit == "client" and case.masks and case.record.settings.get("cohort"):
        return (
            f"{sees} The masks show it who else is in its cohort. The stated ε rests on that "
            "being secret, so it does not hold against a site."
        )
    trainers = [site for site in case.record.data.sites if site.trains] if case.record.data else []
    if case.mode == "federated" and len(trainers) == 2:
        sees += " With only two sites, each can work out the other's answers from the sum."
    return f"{sees} {_limit(case, _sharing(case))}"


def _colluders(case: Case) -> str:
    if case.mode == "central":
        return "If they side with whoever pools the rows, they can see every training row."
    if case.unit == "client":
        return "They learn what the server does, which ε does not limit."
    if case.colluders is None:
        together = "Together they can see a remaining site's answers"
        if case.masks:
            together = "Enough of them can remove the masks from a remaining site's answers"
        return f"{together}. {_limit(case, ', however many they are')}"
    if not case.colluders:
        return "Even one of them knows its share of the noise, so the stated ε does not hold."
    allowed = formatting.counted(case.colluders, "site")
    return (
        f"Up to {allowed} may do so, and still {_limit(case)} More could take their shares "
        "out of the noise, and the stated ε would then no longer hold."
        if promise.protects(case)
        else _limit(case)
    )


def _folder(case: Case, spent: Spent) -> str:
    figures = "their exact" if case.exact_figures else "noisy"
    counts = "counts" if case.record.analyses_only else "counts and scores"
    said = [f"{case.product.capitalize()}, the names of the sites, and {figures} {counts}."]
    if spent.unbounded:
        said.append(
            "It also holds the study's runs with no guarantee. Their models and figures can give "
            "rows away, and so can the report."
        )
    elif spent.runs > 1:
        said.append("It also holds the study's other runs, so the sum of their ε applies.")
    if not case.real:
        said.append("Any copy of the data in it has no protection at all.")
    return " ".join(said)
