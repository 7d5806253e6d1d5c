"""Change the string attributes of LLVM bitcode in place.

Nothing moves and nothing else is rewritten, so the compiler that made the bitcode can still read it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from fatpack.core.errors import RefusedError
from fatpack.formats.source import Source

MAGIC = b"BC\xc0\xde"
_END_BLOCK, _ENTER_BLOCK, _UNABBREVIATED = 0, 1, 3
_MODULE_BLOCK, _ATTRIBUTE_GROUP_BLOCK = 8, 10
_GROUP_RECORD, _IGNORED_RECORD = 3, 0  # Readers skip a record that they do not know.
_TOP_WIDTH, _WORD, _OPERAND_WIDTH = 2, 32, 6
_KEY, _KEY_AND_VALUE = 3, 4
# How many operands follow the other kinds of attribute: enum, integer, type without and with an ID.
_LENGTHS = {0: 1, 1: 2, 5: 1, 6: 2}
_ENUM, _INTEGER = 0, 1
_RANGE, _RANGE_LIST = 7, 8
_MAX_BLOCK_SIZE = 16 << 20
# clang gives these to every function. The first is the default, and the second only a promise.
_DISPENSABLE = {"stack-protector-buffer-size": "8", "no-trapping-math": "true"}

Strings = dict[str, str | None]
# Given an enum or integer attribute's number and value: the strings to replace it with, or None to keep it.
Respell = Callable[[int, int | None], Strings | None]
_Record = list[int]  # Its code, then its operands.


def edit_attributes(
    source: Source, edit: Callable[[Strings], Strings], respell: Respell | None = None
) -> bytes:
    """The bitcode, after `edit` has replaced the string attributes of each group.

    They can grow only into the room of attributes that say nothing.
    """
    data = source.read(0, source.size)
    if not data.startswith(MAGIC):
        raise source.error(0, "this is not LLVM bitcode")
    try:
        top = _Reader(data, len(MAGIC) * 8, _TOP_WIDTH)
        module, end = top.find_block(_MODULE_BLOCK)
        if _holds_another_module(_Reader(data, end, _TOP_WIDTH)):
            raise RefusedError("its bitcode is of several modules", "several-modules")
        groups, end = module.find_block(_ATTRIBUTE_GROUP_BLOCK)
    except _NotFoundError:
        return data  # A module without functions.
    except ValueError as error:
        raise source.error(0, f"the bitcode is damaged: {error}") from None
    start = groups.position
    try:
        if end - start > 8 * _MAX_BLOCK_SIZE:
            raise ValueError("its attributes are too large")
        records = [_edited(record, edit, respell) for record in groups.records()]
        packed = _packed(records, groups.width, end - start) or _packed(
            [_edited(record, _without_dispensable, None) for record in records], groups.width, end - start
        )
    except (ValueError, IndexError) as error:
        raise source.error(start // 8, f"the bitcode's attributes are damaged: {error}") from None
    if packed is None:
        raise RefusedError("its bitcode has no room for the new target's name", "layout")
    return data[: start // 8] + packed + data[end // 8 :]


def _without_dispensable(strings: Strings) -> Strings:
    return dict(each for each in strings.items() if each not in _DISPENSABLE.items())


class _NotFoundError(Exception):
    pass


class _Reader:
    def __init__(self, data: bytes, position: int, width: int) -> None:
        self._data = data
        self.position = position  # In bits.
        self.width = width  # Of an abbreviation's number.

    @property
    def is_at_end(self) -> bool:
        return not any(self._data[self.position // 8 :][:8])

    def fixed(self, width: int) -> int:
        start, self.position = self.position, self.position + width
        if self.position > 8 * len(self._data):
            raise ValueError("it is cut short")
        bits = int.from_bytes(self._data[start // 8 : self.position // 8 + 1], "little")
        return bits >> start % 8 & (1 << width) - 1

    def variable(self, width: int) -> int:
        value, more = 0, 1 << width - 1
        for shift in range(0, 64 + width, width - 1):
            chunk = self.fixed(width)
            value |= (chunk & more - 1) << shift
            if not chunk & more:
                return value
        raise ValueError("a number has no end")

    def find_block(self, wanted: int) -> tuple[_Reader, int]:
        """A reader for its inside, and the position of its end. Writers define no abbreviation before it."""
        while (kind := self.fixed(self.width)) in (_ENTER_BLOCK, _UNABBREVIATED):
            if kind == _UNABBREVIATED:
                self._record()
                continue
            number, width = self.variable(8), self.variable(4)
            self.position += -self.position % _WORD
            size = self.fixed(_WORD) * _WORD
            if not _TOP_WIDTH <= width <= _WORD or self.position + size > 8 * len(self._data):
                raise ValueError("a block does not fit")
            if number == wanted:
                return _Reader(self._data, self.position, width), self.position + size
            self.position += size
            if self.width == _TOP_WIDTH and self.is_at_end:
                break
        raise _NotFoundError

    def records(self) -> Iterator[_Record]:
        while (kind := self.fixed(self.width)) != _END_BLOCK:
            if kind != _UNABBREVIATED:
                raise ValueError("a record is abbreviated")
            yield self._record()

    def _record(self) -> _Record:
        code, count = self.variable(_OPERAND_WIDTH), self.variable(_OPERAND_WIDTH)
        return [code, *(self.variable(_OPERAND_WIDTH) for _ in range(count))]


def _holds_another_module(rest: _Reader) -> bool:
    """A linker joins .llvmbc sections. It leaves the next file's magic where a block should start."""
    try:
        return not rest.is_at_end and bool(rest.find_block(_MODULE_BLOCK))
    except _NotFoundError:
        return not rest.is_at_end
    except ValueError:
        return True


def _edited(record: _Record, edit: Callable[[Strings], Strings], respell: Respell | None) -> _Record:
    if record[0] != _GROUP_RECORD:
        return record
    kept, at = record[:3], 3  # Its code, its number and what it applies to.
    strings: Strings = {}
    while at < len(record):
        kind = record[at]
        if kind in (_KEY, _KEY_AND_VALUE):
            key, at = _string(record, at + 1)
            strings[key], at = _string(record, at) if kind == _KEY_AND_VALUE else (None, at)
        elif kind in _LENGTHS:
            attribute, at = record[at : at + 1 + _LENGTHS[kind]], at + 1 + _LENGTHS[kind]
            number = attribute[2] if kind == _INTEGER else None
            new = respell(attribute[1], number) if respell and kind in (_ENUM, _INTEGER) else None
            kept += attribute if new is None else []
            strings |= new or {}
        elif kind in (_RANGE, _RANGE_LIST) and not strings:
            return record  # Only a parameter or a result has these.
        else:
            raise ValueError(f"an attribute is of kind {kind}")
    for key, value in edit(strings).items():
        kept += [_KEY if value is None else _KEY_AND_VALUE, *key.encode("latin-1"), 0]
        kept += [] if value is None else [*value.encode("latin-1"), 0]
    if len(kept) > 3:
        return kept
    return [*kept, _KEY, *b"-", 0] if respell else record  # A group cannot be empty.


def _string(record: _Record, start: int) -> tuple[str, int]:
    end = record.index(0, start)
    return bytes(each & 0xFF for each in record[start:end]).decode("latin-1"), end + 1


def _packed(records: Sequence[_Record], width: int, size: int) -> bytes | None:
    """Exactly `size` bits: the records, one that fills the room that is left, and the block's end."""
    bits = "".join(_record_bits(record, width) for record in records)
    end = "0" * width
    spare = size - len(bits) - len(end)
    if spare >= _WORD:
        count = spare // _OPERAND_WIDTH
        while len(filler := _record_bits([_IGNORED_RECORD, *[0] * count], width)) > spare:
            count -= 1
        bits += filler
    if spare < 0:
        return None
    return int((bits + end)[::-1], 2).to_bytes(size // 8, "little")


def _record_bits(record: _Record, width: int) -> str:
    """Lowest bit first."""
    chunks, more = [f"{_UNABBREVIATED:0{width}b}"[::-1]], 1 << _OPERAND_WIDTH - 1
    for value in (record[0], len(record) - 1, *record[1:]):
        while True:
            value, low = divmod(value, more)
            chunks.append(f"{low | more * bool(value):0{_OPERAND_WIDTH}b}"[::-1])
            if not value:
                break
    return "".join(chunks)
