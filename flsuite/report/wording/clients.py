"""What the report says of the many clients of a run with cohorts."""

from flsuite.report.outputs.blocks import Columns, Table
from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import formatting
from flsuite.store.records import Clients


def turnout(arm: Arm, clients: Clients) -> str:
    rounds = arm.runs[0].rounds
    scored = (
        f"The final model was scored by {formatting.counted(clients.scored, 'client')} with "
        "held-out rows."
    )
    if rounds[0].drawn is None:
        return (
            f"Each of {formatting.counted(len(rounds), 'round')} drew "
            f"{'' if arm.secagg else 'on average '}{arm.settings['cohort']:,} of the "
            f"{clients.count:,} clients, in secret. {scored}"
        )
    drawn = [entry.drawn or 0 for entry in rounds]
    answered = sum(entry.answered or 0 for entry in rounds)
    sizes = " to ".join(f"{size:,}" for size in sorted({min(drawn), max(drawn)}))
    return (
        f"Each of {formatting.counted(len(rounds), 'round')} drew {sizes} of the "
        f"{clients.count:,} clients, and {answered / sum(drawn):.0%} of those answered. So the "
        f"average client trained {answered / clients.count:.1f} times. {scored}"
    )


def spread_table(clients: Clients) -> Table:
    rows = [
        ["Training rows", *map(formatting.count, clients.rows_train)],
        ["Scored rows", *map(formatting.count, clients.rows_test)],
    ]
    if clients.accuracy:  # which only classes have
        rows.append(["Accuracy % on its own rows", *map(formatting.percent, clients.accuracy)])
    head = ["Over clients", "Least", "10th percentile", "Median", "90th percentile", "Most"]
    return Table(head, rows)


def sizes_table(clients: Clients) -> Table:
    columns: Columns = {
        "Training rows of a client": lambda group: " to ".join(
            f"{rows:,}" for rows in sorted({group.fewest_rows, group.most_rows})
        ),
        "Clients": lambda group: formatting.count(group.clients),
        "Scored rows": lambda group: formatting.count(group.rows_test),
        "Accuracy %": lambda group: formatting.percent(group.accuracy),
    }
    return Table.of(clients.groups, columns)
