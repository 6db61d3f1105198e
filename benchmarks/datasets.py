"""Load the benchmarks' data: a folder of CSV files, or the sets that scikit-learn ships."""

import codecs
import csv
import gzip
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn import datasets

Table = tuple[pd.DataFrame, pd.Series]

MISSING = {"", "?", "na", "n/a", "nan", "null", "#n/a"}


def _text(path: Path) -> str:
    raw = path.read_bytes()
    if path.suffix.lower() == ".gz":
        raw = gzip.decompress(raw)
    encoding = "utf-8-sig"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not UTF-8. Save the file as UTF-8.") from None


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the trimmed cells of each line that is not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        trimmed = [cell.strip() for cell in row]
        if any(trimmed):
            yield reader.line_num, trimmed


def _column_name(heading: str) -> str:
    if heading.lower() == "target":
        return "target"
    return heading


def _cells(text: str) -> pd.DataFrame:
    """Return the trimmed cells, indexed by line. The header is the first line that is not blank."""
    for delimiter in ",;\t|":
        lines = _lines(text, delimiter)
        _, header = next(lines, (0, []))
        names = [_column_name(heading) for heading in header]
        if names.count("target") == 1:
            break
    else:
        raise ValueError("its first line must be a header with one column named 'target'.")
    rows = dict(lines)
    for line, row in rows.items():
        if len(row) != len(header) or row == header:
            raise ValueError(
                f"line {line} is not a row of {len(header)} values. Mend or remove it."
            )
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)
    return cells.loc[:, cells.columns != ""]  # A column with no name is an index, or padding.


def _column(name: str, cells: pd.Series) -> pd.Series:
    """Read a column as numbers or as categories, and refuse one that is a mixture."""
    values = cells.mask(cells.str.lower().isin(MISSING))
    numbers = pd.to_numeric(values, errors="coerce")
    odd = values[values.notna() & numbers.isna()]
    if odd.empty:
        return numbers.astype(float)
    numeric_looking = odd.str.fullmatch(r"[\W\d]*\d[\W\d]*") & ~odd.str.fullmatch(r"\d+-\d+")
    if numbers.count() + numeric_looking.sum() > values.count() / 2:
        raise ValueError(
            f"line {odd.index[0]} has {odd.iloc[0]!r} in the numeric column {name!r}. Write "
            "plain numbers with a decimal point, and leave missing ones empty."
        )
    return values.astype("category")


def read_table(path: Path) -> Table:
    cells = _cells(_text(path))
    y = cells.pop("target")
    if cells.empty or cells.columns.has_duplicates:
        raise ValueError("it needs rows, and feature columns with distinct names.")
    missing = y[y.str.lower().isin(MISSING)]
    if not missing.empty:
        where = f"line {missing.index[0]} has no target ({missing.iloc[0]!r})"
        raise ValueError(f"{where}. Fill it in or remove it.")
    X = pd.DataFrame({name: _column(name, cells[name]) for name in cells})
    numbers = pd.to_numeric(y, errors="coerce")
    if (numbers % 1 == 0).all():
        y = numbers.astype(int)
    return X, y


def load(folder: Path | None) -> Iterator[tuple[str, Table]]:
    """Yield each set by name. Files that cannot be read are skipped, with the reason."""
    if folder is None:
        for name in ("iris", "wine", "breast_cancer", "digits"):
            yield name, getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        return
    has_read_any = False
    for path in sorted(folder.glob("*")):
        if path.name.lower().endswith((".csv", ".csv.gz")):
            try:
                table = read_table(path)
            except (ValueError, OSError, EOFError, csv.Error) as error:
                print(f"Skipped {path.name}: {error}", file=sys.stderr)
                continue
            has_read_any = True
            suffix_at = path.name.lower().rindex(".csv")
            yield path.name[:suffix_at], table
    if not has_read_any:
        raise SystemExit(f"{folder} holds no readable .csv or .csv.gz file with a 'target' column.")
