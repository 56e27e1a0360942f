"""Prints changes to files."""

from retinue.cli import output
from retinue.inspection.views import FileChanges

_STYLES = {"+": "green", "-": "red", "@": "dim"}


def print_changes(changes: FileChanges | None, indent: int, most_lines: int | None = None) -> None:
    """Each file with its diff, of which at most `most_lines` are printed."""
    margin = " " * indent
    for file in changes.files if changes else ():
        name = output.one_line(f"{file.old_path} → {file.path}" if file.old_path else file.path, 2100)
        counts = f"  +{file.added} -{file.removed}" if file.diff else ""
        output.print_line((f"{margin}{file.kind:<13}", "dim"), (name, "bold"), (f"{counts}  {file.note or ''}", "dim"))
        lines = file.diff.split("\n") if file.diff else []
        for line in lines[:most_lines]:
            output.print_line(f"{margin}  ", (line.removesuffix("\r"), _STYLES.get(line[:1], "")))
        if most_lines and len(lines) > most_lines:
            output.print_line((f"{margin}  … ({len(lines) - most_lines:,} more lines with --full)", "dim"))
    if changes and changes.left_out:
        output.print_line((f"{margin}and {output.counted(changes.left_out, 'more file')}: see `retinue patch`", "dim"))
