"""A file's bytes as text."""

import charset_normalizer

from voxwave.core.errors import FormatError

# Nothing in a file tells one code page from another, so none is guessed.
_UNICODE = ["utf_8", "utf_16", "utf_32"]


def decoded(data: bytes, encoding: str | None) -> str:
    if encoding:
        # A stray byte spoils only its own cell, where the replacement character shows it.
        return data.decode(encoding, "replace").removeprefix("\ufeff")
    # Sampling no text leaves the choice to what decodes, and not to what reads like prose.
    found = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_UNICODE, preemptive_behaviour=False
    ).best()
    if found is None:
        raise FormatError(
            "the text is not valid Unicode; give its encoding, as in --encoding cp1252 (Western "
            "Windows), cp1251 or shift_jis; --encoding utf-8 replaces stray bytes"
        )
    return str(found)


def as_utf8(data: bytes, encoding: str | None = None) -> bytes:
    """Return the text with plain newlines, each line ended by one."""
    data = decoded(data, encoding).encode()
    if b"\0" in data:
        raise FormatError("the text holds NUL bytes, so the file is damaged or not a table")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data.removesuffix(b"\x1a") + b"\n"
