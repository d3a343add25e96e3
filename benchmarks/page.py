"""Generated tables in a Markdown text, each between a pair of comments that names it."""

import re
from collections.abc import Mapping

_MARKED = re.compile(r"^<!-- table: ([\w-]+) -->\n(.*?)^<!-- end -->$", re.MULTILINE | re.DOTALL)


def marked(name: str, body: str) -> str:
    return f"<!-- table: {name} -->\n\n{body}\n\n<!-- end -->"


def bodies(text: str) -> dict[str, str]:
    """What lies between each pair of markers, by name."""
    return {name: body.strip() for name, body in _MARKED.findall(text)}


def rewritten(text: str, tables: Mapping[str, str]) -> str:
    if missing := tables.keys() - bodies(text).keys():
        raise LookupError(f"the page has no marker for {', '.join(sorted(missing))}")
    return _MARKED.sub(
        lambda old: marked(old[1], tables[old[1]]) if old[1] in tables else old[0], text
    )


def cells(body: str) -> list[list[str]]:
    """A table's header, and then its rows."""
    header, _rule, *rows = (line for line in body.splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in (header, *rows)]
