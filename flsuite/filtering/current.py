"""The judge for whatever model and corrections are at a path now."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flsuite.filtering.judge import Judge, Verdict
from flsuite.store.corrections import Fingerprint, correct, corrections_path
from flsuite.store.model_archive import model_path
from flsuite.store.operating_points import record_beside

# It has the readers import what HTML and unlabelled text need, before a client waits for that.
_TRIAL = b"Subject: caf\xe9 au lait\nContent-Type: text/html\n\n<p>A trial</p>\n"


class CurrentModel:
    """A replacement that cannot be used leaves the earlier one in service."""

    def __init__(self, model: Path, note: Callable[[str], None], **options: Any) -> None:
        self._model, self._note, self._options = model, note, options
        self._lock = threading.Lock()
        self._stamp, self._corrected = self._stamp_now(), _stamp(corrections_path(model))
        self._judge, self._has_failed = self._load(), False

    def __call__(self, raw: bytes, explain: bool = False) -> Verdict:
        return self._current()(raw, explain=explain)

    def tell(self, raw: bytes, is_spam: bool | None) -> bool:
        """Correct this mail, or with None take that back. Whether that changed anything."""
        judge = self._current()
        if (mail := judge.read(raw)).fault:
            raise InputError(f"a mail with {mail.fault} cannot be corrected")
        classes, spam = judge.rule.classes, judge.rule.positive or 0
        if is_spam is False and len(classes) != 2:
            raise InputError("ham is no one class of this model: use `flsuite learn`")
        label = None if is_spam is None else classes[spam if is_spam else 1 - spam]
        return bool(correct(self._model, label, [Fingerprint.of(mail)])[0])

    def _current(self) -> Judge:
        with self._lock:
            stamp, corrected = self._stamp_now(), _stamp(corrections_path(self._model))
            # Damaged corrections may be what kept a new model out.
            if stamp != self._stamp or (self._has_failed and corrected != self._corrected):
                self._stamp, self._has_failed = stamp, True
                try:
                    self._judge, self._has_failed = self._load(), False
                    self._note(f"{self._model} has changed, and the new model is in service.")
                except Exception as error:
                    self._note(f"Warning: the earlier model stays in service: {error}")
            if corrected != self._corrected:
                self._corrected = corrected
                try:
                    self._judge.read_corrections()
                except Exception as error:
                    self._note(f"Warning: the earlier corrections stay in service: {error}")
            return self._judge

    def _load(self) -> Judge:
        judge = Judge(self._model, self._note, **self._options)
        if judge.rule.positive is None:
            classes = listed(judge.rule.classes)
            raise InputError(f"add --positive with the class that is spam, one of {classes}")
        judge(_TRIAL)
        return judge

    def _stamp_now(self) -> tuple[object, object]:
        """The record, which may hold the counts for the threshold, can arrive after the model."""
        path = model_path(self._model)
        return _stamp(path), _stamp(record_beside(path))


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
