"""Text in the CSV files we write: what a spreadsheet would run gets a leading apostrophe."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA = r"[=+\-@\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# ChEMBL's exports write the relation "equals" as '=', which must not lose its first apostrophe.
# So that spelling stands for itself, and the text that would have become it takes two.
_EQUALS = "'='"


def escape_formulas(text: pa.Array) -> pa.Array:
    """Make text safe to open in a spreadsheet. Numbers such as -1.5 stay as they are."""
    risky = pc.match_substring_regex(text, f"^'*{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    harmless = pc.or_(pc.match_substring_regex(text, _NUMBER), pc.equal(text, _EQUALS))
    escaped = pc.utf8_replace_slice(text, 0, 0, "'")
    escaped = pc.replace_substring_regex(escaped, f"^{_EQUALS}$", f"'{_EQUALS}")
    return pc.if_else(pc.and_not(risky, harmless), escaped, text)


def restore_formulas(text: pa.Array) -> pa.Array:
    """Undo `escape_formulas`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    restored = pc.replace_substring_regex(text, f"^'('*{_FORMULA})", r"\1")
    restored = pc.replace_substring_regex(restored, f"^{_EQUALS}$", _EQUALS[1:])
    return pc.if_else(pc.equal(text, _EQUALS), text, restored)
