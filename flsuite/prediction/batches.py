"""A model's predictions for each input, with the cells that the user keeps."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column
from flclassificationdata.features.mail import MailEncoder
from flclassificationdata.features.trained import NewRows
from flclassificationdata.names import header_key, suggestion
from flclassificationdata.own.mends import left_as_text
from flclassificationdata.readers.arrays import IN_MEMORY, checked, is_array_file
from flclassificationdata.readers.by_path import (
    is_table,
    pictures_among,
    read_inputs,
)
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.formats import read_blocks
from flclassificationdata.rows import Array, Features
from flsuite.learning.column_survey import filled
from flsuite.prediction import warnings
from flsuite.prediction.inputs import Note, as_written, header_for, on_disk, opened, spelled
from flsuite.store.saved_model import ModelFile
from flsuite.store.trained import trained_of, trained_of_part
from flsuite.system.files.npz import reading

if TYPE_CHECKING:
    from pandas import DataFrame

Input: TypeAlias = "Path | DataFrame | Array"

_Described: TypeAlias = tuple[list[str], dict[str, Any]]  # a block's sources, and its kept cells
_POSITION = "position in the frame"


@dataclass(frozen=True)
class Batch:
    sources: list[str]
    predictions: Array  # as `Classifier.predict` gives them
    kept: dict[str, Any]  # by name: a file's cells as text, or a frame's column
    index: Any = None  # of a frame
    inputs: Any = None  # the table's rows, the mails or the pictures
    x: Features = None  # their features, with the gaps filled


class Horizontal:
    def __init__(
        self,
        file: ModelFile,
        keep: list[str],
        encoding: str | None,
        note: Note,
        as_is: Sequence[str] = (),
    ) -> None:
        self.header, self.keep, self.note = file.header, keep, note
        self.encoding, self.sites_encoding = encoding, file.reading.encoding
        self.model = file.build()
        self.classes = list(self.model.classifier.schema.classes)
        encoder = self.model.encoder
        self.form = getattr(encoder, "form", None)  # of a user's own images
        self.trained = trained_of(file, encoder, as_is)
        self.columns = self.trained.columns
        _check_read(as_is, self.columns)
        text = getattr(encoder, "column", None)
        needed = [text] if text else [column.name for column in self.columns]
        # A site's copy of a model reads new rows in that site's own names, codes and units.
        self.mends, self._has_mended = file.reading.changing(needed), False
        self.own_names = [file.reading.mend(name).name or name for name in needed]

    def batches(self, inputs: Sequence[Input]) -> Iterator[Batch]:
        if not inputs:
            raise InputError("name the files to classify")
        for each in inputs:
            if isinstance(each, Path):
                yield from self._of_path(each)
            elif isinstance(each, np.ndarray):
                yield from self._of_array(each)
            else:
                yield from self._of_frame(each)

    def _of_path(self, path: Path) -> Iterator[Batch]:
        reads = self.model.encoder.reads
        with opened(path, reads, getattr(self.model.encoder, "column", None)) as file:

            def note(line: str) -> None:
                self.note(file.named(line))

            def described(block: Any) -> _Described:
                if not isinstance(block, Table):
                    kept = {name: self._subjects(name, block) for name in self.keep}
                    return [file.named(item.source) for item in block], kept
                if is_array_file(file.path):
                    _warn(note, f"{block.source}: ", warnings.of_array(block, self.trained))
                source = file.named(block.source)
                kept = {name: as_written(block, name) for name in self.keep}
                return [f"{source}:{line}" for line in block.lines], kept

            encoding = self._encoding_of(file.path)
            header = header_for(file.path, self.header, self.own_names, encoding)
            options = encoding, header, left_as_text(self.mends), self.form
            yield from self._answers(
                lambda told: read_inputs(file.path, reads, told, *options), described, note
            )

    def _encoding_of(self, path: Path) -> Encoding:
        if self.encoding or not self.sites_encoding:
            return self.encoding or self.trained.encoding
        from flclassificationdata.readers.tables.alike import unless_unicode

        return unless_unicode(path, self.sites_encoding) if is_table(path) else self.sites_encoding

    def _of_array(self, x: Array) -> Iterator[Batch]:
        from flclassificationdata.readers.images.new_images import of_arrays

        if self.model.encoder.reads == "mail":
            raise InputError("this model reads mail, not an array")
        if self.keep:
            raise InputError(f"keep: an array has no column '{self.keep[0]}'")
        arrays, numbers = checked(IN_MEMORY, {"x": x}), map(str, count())

        def read(told: Note) -> Iterable[Any]:
            if self.model.encoder.reads == "image":
                return pictures_among(IN_MEMORY, of_arrays(arrays, self.form), told)
            _warn(told, "", warnings.of_array(table := arrays.table(), self.trained))
            return [table]

        return self._answers(read, lambda block: (list(islice(numbers, len(block))), {}), self.note)

    def _of_frame(self, frame: "DataFrame") -> Iterator[Batch]:
        from flclassificationdata.readers.tables.frames import flat, read_frame

        table = read_frame(frame)
        if self.model.encoder.reads == "image":
            raise InputError("this model reads images, not a frame")
        sources = list(map(str, frame.index))
        kept = {name: flat(frame)[spelled(table, name)] for name in self.keep}
        for batch in self._answers(lambda _: [table], lambda _: (sources, kept), self.note):
            yield replace(batch, index=frame.index)

    def _subjects(self, name: str, items: Sequence[Any]) -> list[str]:
        if self.model.encoder.reads != "mail" or header_key(name) != "subject":
            raise InputError(f"--keep {name}: only tables have columns, and mails a `subject`")
        return [mail.subject for mail in items]

    def _answers(
        self,
        read: Callable[[Note], Iterable[Any]],
        described: Callable[[Any], _Described],
        note: Note,
    ) -> Iterator[Batch]:
        """For the blocks of one input. A block is answered only if the rows so far raise no stop.

        Where they do, the whole table decides: its first rows may be unlike the rest.
        """
        rows, odd = NewRows(self.trained), warnings.TableWarnings(self.trained)
        source, is_cleared = "", False
        for block in read(note):
            sources, kept = described(block)
            if isinstance(block, Table):
                block, source = rows.read(self._mended(block)), block.source
                if not is_cleared and rows.objection():
                    self._check_whole(read(lambda _: None))
                    is_cleared = True
            batch = self._apply(block, sources, kept)
            if isinstance(block, Table):
                odd.add(block)
            yield batch
        for line in rows.notes():
            note(f"{source}: {line}")
        _warn(note, f"{source}: ", odd)

    def _mended(self, table: Table) -> Table:
        """Says what it does the first time."""
        if not self.mends:
            return table
        from flclassificationdata.own.site.mending import mended

        if not self._has_mended:
            done = "; ".join(f"'{name}' is {mend.described()}" for name, mend in self.mends.items())
            self.note(f"This copy of the model reads tables as its site writes them: {done}.")
            self._has_mended = True
        return mended(table, self.mends, {column.name: column.missing for column in self.columns})

    def _check_whole(self, blocks: Iterable[Table]) -> None:
        rows = NewRows(self.trained)
        for block in blocks:
            rows.read(self._mended(block))
        if objection := rows.objection():
            raise InputError(objection)

    def _apply(self, read: Any, sources: list[str], kept: dict[str, Any]) -> Batch:
        model = self.model
        if isinstance(model.encoder, MailEncoder):
            read = model.encoder.mails(read)
        x = filled(model.classifier.schema, model.parameters, model.encoder.encode(read))
        with np.errstate(over="ignore", invalid="ignore"):  # the check below names the row
            predictions = model.classifier.predict(model.parameters, x)
        if not (finite := np.isfinite(predictions.max(axis=1))).all():
            raise InputError(f"{sources[finite.argmin()]}: its values are too large for the model")
        return Batch(sources, predictions, kept, inputs=read, x=x)


class Vertical:
    """The answers, and the kept columns, are for the label holder's rows."""

    def __init__(
        self,
        file: ModelFile,
        keep: list[str],
        encoding: str | None,
        note: Note,
        as_is: Sequence[str] = (),
    ) -> None:
        from flsuite.vertical.model import JointModel

        self.model, self.keep, self.encoding, self.note = JointModel(file), keep, encoding, note
        with reading(file.path):
            self.parts = list(map(self.model.part_header, range(len(file.header["parties"]))))
            self.classes = list(self.parts[0]["classes"])
            self.trained = [trained_of_part(part, as_is) for part in self.parts]
        self.as_is = as_is
        _check_read(as_is, [column for own in self.trained for column in own.columns])

    def batches(self, inputs: Sequence[Input]) -> Iterator[Batch]:
        from flclassificationdata.own.party_tables import read_identified
        from flclassificationdata.readers.tables.frames import SOURCE, as_csv, flat

        with ExitStack() as stack:
            files = []
            for number, each in enumerate(inputs, 1):
                if isinstance(each, Path):
                    files.append(stack.enter_context(opened(each, "table")))
                    continue
                if isinstance(each, np.ndarray):
                    raise InputError("a vertical model needs tables with ids, not an array")
                content, _ = as_csv(flat(each).assign(**{_POSITION: np.arange(len(each))}))
                name = SOURCE if len(inputs) == 1 else f"frame {number}"
                files.append(stack.enter_context(on_disk(io.BytesIO(content), name, ".csv")))

            def note(line: str) -> None:
                for file in files:
                    line = file.named(line)
                self.note(line)

            paths = [file.path for file in files]
            predictions = self.model.log_probabilities(paths, note, self.encoding, self.as_is)
            tables = [
                read_identified(paths[k % len(paths)], part["id"], self.encoding, trained=trained)
                for k, (part, trained) in enumerate(zip(self.parts, self.trained, strict=True))
            ]
            for trained, (table, _, _) in zip(self.trained, tables, strict=True):
                for line in table.notes:
                    note(f"{table.source}: {line}")
                _warn(note, f"{table.source}: ", warnings.TableWarnings(trained).add(table))

            (table, ids, _), first = tables[0], inputs[0]
            if isinstance(first, Path):
                encoding = self.encoding or self.trained[0].encoding
                kept = {}
                if self.keep:
                    again = next(read_blocks(paths[0], None, encoding, whole=True))
                    for name in self.keep:
                        cells = dict(zip(again.lines, as_written(again, name), strict=True))
                        kept[name] = [cells[line] for line in table.lines]
                yield Batch(ids, predictions, kept)
            elif not isinstance(first, np.ndarray):
                rows = first.iloc[table.array(_POSITION).astype(int)]
                own = {name: flat(rows)[spelled(table, name)] for name in self.keep}
                yield Batch(ids, predictions, own, rows.index)


def _check_read(as_is: Sequence[str], columns: Sequence[Column]) -> None:
    names = [column.name for column in columns]
    for name in as_is:
        if header_key(name) not in map(header_key, names):
            raise InputError(f"--as-is: the model has no column '{name}'.{suggestion(name, names)}")


def _warn(note: Note, where: str, found: Iterable[str]) -> None:
    for each in found:
        note(f"Warning: {where}{each}.")
