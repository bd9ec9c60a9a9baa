"""What an earlier filter wrote into a mail's subject, or above its text.

Each function also gives the words that it took out and that could be anyone's.
"""

import re

# These make a tag even beside a product's name. The others are everyday words, and must be alone.
_SPAM = (
    r"(?:anti|ph)?spam(?:verdacht|verd(?:ä|ae)chtig|score|mail|level)?|pourriel|indésirable"
    r"|ongewenst|indesiderat[ao]|no deseado|lixo eletr[ôó]nico|skräppost|roskaposti|спам"
    r"|(?:疑似|可疑)?垃圾[邮郵]件|迷惑メール|スパム|스팸(?:메일)?"
)
_VERDICT = (
    r"junk|bulk|mass mail|gr[ae]ymail|marketing|phish(?:ing)?|suspicious|quarantined?|blacklisted"
    r"|virus|infected|unchecked|scanned|disarmed|dangerous content|fraud|meiwaku|werbung"
    r"|uce|ube|unsolicited|filtered|blocked|flagged|malware|scam"
    r"|ext|extern[aeo]?|external|esterno|外部|внешнее письмо"
)
_QUALIFIER = (
    r"possibl[ey]|probabl[ey]|potential|likely|maybe|suspect(?:ed)?|definitely|detected|warning"
    r"|low|med(?:ium)?|high|score|req|hits|e-?mail|mail|message|sender|posible|possível|provável"
    r"|possibile|probabile|mogelijke?|möglicher|возможно"
)
_LETTER = r"[^\W\d_]"
_SPAM_WORD, _VERDICT_WORD, _QUALIFYING_WORD = (
    re.compile(rf"(?<!{_LETTER})(?:{words})(?!{_LETTER})", re.IGNORECASE)
    for words in (_SPAM, _VERDICT, _QUALIFIER)
)
_WORD = re.compile(f"{_LETTER}+")
_MOST_OTHER_WORDS = 2

_SCORE = r"(?:[\[(](?:score|hits)?[ :=]{0,2}-?\d{1,3}[.,]\d[\d./ ]{0,12}[\])])"
_CANDIDATE = re.compile(
    r"(?:\[(?!fwd?:)[^\[\]]{1,50}\]|\{[^{}]{1,50}\}|【[^【】]{1,50}】"
    r"|(?<![*=#+!<-])(?:\*{2,9}[^*]{1,50}\*{2,9}|<{1,9}[^<>]{1,50}>{1,9}"
    r"|(?P<mark>[=#+!-])(?P=mark){1,8}[\w ?.()]{1,50}(?P=mark){2,9})"
    rf"|^(?:\([^()]{{1,20}}\)|\*[^*]{{1,20}}\*)"
    rf"|(?:^|(?<=[:\]] ))(?:(?:{_QUALIFIER}) )?(?:{_SPAM})(?:-(?:{_QUALIFIER}))?\??(?: ?{_SCORE})?:"
    r"(?:\*{1,50} )?|^(?-i:SPAM)(?= ))"
    rf"(?: ?{_SCORE})?:?",
    re.IGNORECASE,
)
_HINT = re.compile(r"[\[{【*<(:]|[=#+!-]{2}|^SPAM ")
# SpamAssassin 2 wrote its report above the text, with this at the start of each line.
_REPORT = re.compile(r"SPAM: -{5,}+ .*+\n(?:SPAM:.*+(?:\n|\Z))++")


def untagged(subject: str) -> tuple[str, str]:
    """Without tags such as `***SPAM***`, `{Spam?}`, `[SPAM 7.3]` and `[EXTERNAL]`."""
    others: list[str] = []

    def unless_tag(found: re.Match[str]) -> str:
        rest, spam = _SPAM_WORD.subn(" ", found[0])
        rest, verdicts = _VERDICT_WORD.subn(" ", rest)
        words = _WORD.findall(_QUALIFYING_WORD.sub(" ", rest)) if spam or verdicts else None
        if words is None or len(words) > (_MOST_OTHER_WORDS if spam else 0):
            return found[0]
        others.extend(words)
        return " "

    if not _HINT.search(subject) or (sent := _CANDIDATE.sub(unless_tag, subject)) == subject:
        return subject, ""
    return " ".join(sent.split()), " ".join(others)


def before_rewriting(subject: str, previous: str) -> tuple[str, str]:
    """Without a tag of any wording, given the subject that SpamAssassin says it found."""
    if previous == "(nonexistent)":
        return "", subject
    if previous and subject.endswith(previous):
        return previous, subject.removesuffix(previous)
    tag, found, rest = subject.partition(f" {previous} ")  # it keeps only a subject's first line
    return ((found + rest).strip(), tag) if found else (subject, "")


def without_report(text: str) -> tuple[str, str]:
    report = _REPORT.match(text)
    return (text[report.end() :].lstrip(), report[0]) if report else (text, "")
