"""The connections that a project's Terraform provides, read from its files with nothing run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tidegate.errors import BadConfig


def declared_connections(root: Path) -> dict[str, set[str]]:
    """By environment, the keys of each map that is written out in a `connections = …`."""
    declared: dict[str, set[str]] = {}
    for file in sorted(root.glob("terraform/[!.]*/[!.]*")):
        if file.suffix in (".tf", ".tfvars") and file.parent.name != "modules":
            declared.setdefault(file.parent.name, set()).update(_ids(file, file.relative_to(root)))
    return declared


def _ids(file: Path, filename: Path) -> Iterator[str]:
    import hcl2
    from lark import UnexpectedInput

    try:
        tree = hcl2.parses_to_tree(text := file.read_text("utf-8-sig"))
    except UnexpectedInput as error:  # its message would quote the file, which may hold secrets
        raise BadConfig(f"{filename}:{error.line}: not valid HCL. Run `terraform validate`.") from None
    except (OSError, ValueError) as error:
        raise BadConfig(f"{filename}: cannot be read ({type(error).__name__}). Save it as UTF-8.") from None

    def name(node: Any) -> str:
        key = node.children[0].meta
        return text[key.start_pos : key.end_pos].strip('"')

    def entries(node: Any) -> Iterator[str]:
        for inner in node.children:
            if hasattr(inner, "data") and inner.data != "for_object_expr":
                yield from [name(inner)] if inner.data == "object_elem" else entries(inner)

    for attribute in tree.find_data("attribute"):
        if name(attribute) == "connections":
            yield from entries(attribute)
