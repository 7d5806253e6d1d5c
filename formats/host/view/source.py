"""The view's functions, as LLVM IR. Each calls HIP's own, and edits the answer for a GPU in the table.

They use no C library and keep no state. The wave size, the LDS size and the CU count stay real.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fatpack.formats.host.view import table


@dataclass(frozen=True)
class Properties:
    """Offsets in hipDeviceProp_t, which starts with the marketing name."""

    major: int  # The minor follows it.
    architecture: int | None
    name: int


_OLD = Properties(major=328, architecture=392, name=396)
PROPERTIES = {
    "hipGetDeviceProperties": _OLD,
    "hipGetDevicePropertiesR0000": _OLD,
    "hipGetDevicePropertiesR0600": Properties(major=360, architecture=None, name=1160),
}
ENTRY_ALIGNMENT = 16  # Control Flow Guard knows a function to that many bytes.
_PROPERTIES_ROOM = 2048  # Under a page, or Windows would need the stack probed.
_SETTINGS = "<32 x i8>"  # Holds what may follow a name, as in ":sramecc+:xnack-".
_MAJOR_ATTRIBUTE, _MINOR_ATTRIBUTE, _ARCHITECTURE_ATTRIBUTE = 23, 61, 10003

_FIND = f"""
@table = external hidden global i8

define internal ptr @row_named(ptr %name) #0 {{
  br label %row
row:
  %entry = phi ptr [@table, %0], [%next, %differs]
  %first = load i8, ptr %entry
  %is_end = icmp eq i8 %first, 0
  br i1 %is_end, label %none, label %letter
letter:
  %index = phi i64 [0, %row], [%following, %compare]
  %in_row = getelementptr i8, ptr %entry, i64 %index
  %in_name = getelementptr i8, ptr %name, i64 %index
  %wanted = load i8, ptr %in_row
  %actual = load i8, ptr %in_name
  %is_whole = icmp eq i8 %wanted, 0
  br i1 %is_whole, label %boundary, label %compare
compare:
  %following = add i64 %index, 1
  %is_same = icmp eq i8 %wanted, %actual
  br i1 %is_same, label %letter, label %differs
boundary:
  switch i8 %actual, label %differs [i8 0, label %found i8 {ord(":")}, label %found]
differs:
  %next = getelementptr i8, ptr %entry, i64 {table.ROW.size}
  br label %row
found:
  ret ptr %entry
none:
  ret ptr null
}}

define internal ptr @end_of(ptr %text, ptr %parallel) #0 {{
  br label %letter
letter:
  %index = phi i64 [0, %0], [%following, %letter]
  %following = add i64 %index, 1
  %at = getelementptr i8, ptr %text, i64 %index
  %byte = load i8, ptr %at
  %is_end = icmp eq i8 %byte, 0
  br i1 %is_end, label %end, label %letter
end:
  %place = getelementptr i8, ptr %parallel, i64 %index
  ret ptr %place
}}
"""
_ATTRIBUTES = """
attributes #0 = { optsize uwtable "frame-pointer"="all" "no-jump-tables"="true" }
!llvm.module.flags = !{!0}
!0 = !{i32 8, !"cf-protection-branch", i32 1}
"""


def _copy(label: str, kind: str, field: int, to: str, offset: int = 0) -> str:
    """From a field of %row."""
    return f"""
  %{label}.from = getelementptr i8, ptr %row, i64 {field}
  %{label}.to = getelementptr i8, ptr {to}, i64 {offset}
  %{label} = load {kind}, ptr %{label}.from, align 1
  store {kind} %{label}, ptr %{label}.to, align 1"""


def _wrapper(name: str, parameters: str, find_row: str, edit: str) -> str:
    return f"""
declare hidden i32 @real.{name}({parameters})
define hidden i32 @view.{name}({parameters}) #0 align {ENTRY_ALIGNMENT} {{
  %status = call i32 @real.{name}({parameters})
  %is_ok = icmp eq i32 %status, 0
  br i1 %is_ok, label %find, label %done
find:{find_row}
  %is_added = icmp ne ptr %row, null
  br i1 %is_added, label %edit, label %done
edit:{edit}
  br label %done
done:
  ret i32 %status
}}
"""


# A donor with one setting has xnack, which comes last.
_SETTINGS_OF_THE_DONOR = f"""
  %count_at = getelementptr i8, ptr %row, i64 {table.SETTING_COUNT}
  %count = load i8, ptr %count_at
  %start = load i16, ptr %old_end, align 1
  %has_sramecc = icmp eq i16 %start, {int.from_bytes(b":s", "little")}
  %wants_one = icmp eq i8 %count, 1
  %skips = and i1 %has_sramecc, %wants_one
  %skipped = select i1 %skips, i64 {len(":sramecc+")}, i64 0
  %kept_at = getelementptr i8, ptr %old_end, i64 %skipped
  %kept = load {_SETTINGS}, ptr %kept_at, align 1
  %wants_none = icmp eq i8 %count, 0
  %settings = select i1 %wants_none, {_SETTINGS} zeroinitializer, {_SETTINGS} %kept"""


def _properties(name: str, at: Properties) -> str:
    find_row = f"""
  %name = getelementptr i8, ptr %out, i64 {at.name}
  %row = call ptr @row_named(ptr %name)"""
    edit = f"""
  %old_end = call ptr @end_of(ptr %row, ptr %name){_SETTINGS_OF_THE_DONOR}
  {_copy("donor", f"<{table.NAME_SIZE} x i8>", table.DONOR, "%name")}
  %new_end = call ptr @end_of(ptr %name, ptr %name)
  store {_SETTINGS} %settings, ptr %new_end, align 1
  {_copy("title", f"<{table.TITLE_SIZE} x i8>", table.TITLE, "%out")}
  {_copy("numbers", "i64", table.MAJOR, "%out", at.major)}
  {_copy("architecture", "i32", table.ARCHITECTURE, "%out", at.architecture) if at.architecture else ""}"""
    return _wrapper(name, "ptr %out, i32 %device", find_row, edit)


def _row_of_device(query: str) -> str:
    """Major and minor alone do not tell one GPU from its siblings."""
    return f"""
define internal ptr @row_of(i32 %device) #0 {{
  %properties = alloca i8, i64 {_PROPERTIES_ROOM}, align 16
  %status = call i32 @real.{query}(ptr %properties, i32 %device)
  %is_ok = icmp eq i32 %status, 0
  br i1 %is_ok, label %find, label %none
find:
  %name = getelementptr i8, ptr %properties, i64 {PROPERTIES[query].name}
  %row = call ptr @row_named(ptr %name)
  ret ptr %row
none:
  ret ptr null
}}
"""


_ASK = "\n  %row = call ptr @row_of(i32 %device)"
_ASK_IF_A_NUMBER = f"""
  switch i32 %attribute, label %done [
    i32 {_MAJOR_ATTRIBUTE}, label %major i32 {_MINOR_ATTRIBUTE}, label %minor
    i32 {_ARCHITECTURE_ATTRIBUTE}, label %ask]
major:
  br label %ask
minor:
  br label %ask
ask:
  %field = phi i64 [{table.MAJOR}, %major], [{table.MINOR}, %minor], [{table.ARCHITECTURE}, %find]{_ASK}"""
_GIVE_NUMBER = """
  %place = getelementptr i8, ptr %row, i64 %field
  %number = load i32, ptr %place, align 1
  store i32 %number, ptr %out"""
_GIVE_TITLE = f"""
  %title = getelementptr i8, ptr %row, i64 {table.TITLE}
  %last = sub i32 %room, 1
  br label %letter
letter:
  %index = phi i32 [0, %edit], [%following, %letter]
  %following = add i32 %index, 1
  %from = getelementptr i8, ptr %title, i32 %index
  %to = getelementptr i8, ptr %out, i32 %index
  %wanted = load i8, ptr %from
  %has_room = icmp slt i32 %index, %last
  %byte = select i1 %has_room, i8 %wanted, i8 0
  store i8 %byte, ptr %to
  %is_end = icmp eq i8 %byte, 0
  br i1 %is_end, label %end, label %letter
end:"""
_OTHERS = {
    "hipDeviceGetAttribute": ("ptr %out, i32 %attribute, i32 %device", _ASK_IF_A_NUMBER, _GIVE_NUMBER),
    "hipDeviceGetName": ("ptr %out, i32 %room, i32 %device", _ASK, _GIVE_TITLE),
    "hipDeviceComputeCapability": (
        "ptr %major_out, ptr %minor_out, i32 %device",
        _ASK,
        _copy("major", "i32", table.MAJOR, "%major_out") + _copy("minor", "i32", table.MINOR, "%minor_out"),
    ),
}
WRAPPED = (*PROPERTIES, *_OTHERS)


def module(functions: Sequence[str]) -> str:
    """`functions` are among `WRAPPED`, and at least one gives the properties."""
    query = next(name for name in functions if name in PROPERTIES)
    bodies = (
        _properties(it, PROPERTIES[it]) if it in PROPERTIES else _wrapper(it, *_OTHERS[it])
        for it in functions
    )
    return "".join([_FIND, _row_of_device(query), *bodies, _ATTRIBUTES])
