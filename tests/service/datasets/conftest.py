import io
import zipfile
from xml.sax.saxutils import escape

import polars as pl
import pytest

from foldwise.service.datasets.ingest import ReadOptions, ingest
from foldwise.service.datasets.load import ColumnOverride, load_examples


@pytest.fixture
def save(tmp_path):
    """Save text, bytes or a dict of columns under a name that says nothing of the format."""

    def save(content):
        if isinstance(content, dict):
            content = pl.DataFrame(content).write_csv()
        path = tmp_path / "up[load]*"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save, tmp_path):
    """Upload a file, and give its description and its stored columns."""

    def read(content, **options):
        info = ingest(save(content), tmp_path / "stored", ReadOptions(**options))
        stored = pl.read_parquet(tmp_path / "stored").to_dict()
        for column in info.columns:
            # Numbers and dates that could be labels are stored as they were written.
            if column.kind in ("number", "date") and stored[column.name].dtype == pl.String:
                values = pl.Series(column.values(stored[column.name]), nan_to_null=True)
                is_date = column.kind == "date"
                stored[column.name] = pl.from_epoch(values.cast(int)) if is_date else values
        return info, {name: cells.to_list() for name, cells in stored.items()}

    return read


@pytest.fixture
def load(read, tmp_path):
    def load(content, target="y", task=None, columns=None, group=None, time=None):
        info, _ = read(content)
        overrides = {name: ColumnOverride(**each) for name, each in (columns or {}).items()}
        return load_examples(
            tmp_path / "stored",
            info,
            target=target,
            task=task,
            overrides=overrides,
            group=group,
            time=time,
        )

    return load


@pytest.fixture
def workbook():
    """The bytes of an xlsx file, from each sheet's cells by address."""
    schemas = "http://schemas.openxmlformats.org"
    links = f"{schemas}/officeDocument/2006/relationships"

    def cell(address, value):
        if value == "#DIV/0!":
            return f'<c r="{address}" t="e"><v>{value}</v></c>'
        if isinstance(value, str):
            return f'<c r="{address}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c r="{address}"><v>{value!r}</v></c>'

    def workbook(**sheets):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            listing = relations = ""
            for at, (name, cells) in enumerate(sheets.items(), start=1):
                rows = "".join(f"<row>{cell(*each)}</row>" for each in cells.items())
                sheet = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
                archive.writestr(f"xl/worksheets/{at}.xml", sheet)
                listing += f'<sheet name="{name}" sheetId="{at}" r:id="r{at}"/>'
                link = f'Type="{links}/worksheet" Target="worksheets/{at}.xml"'
                relations += f'<Relationship Id="r{at}" {link}/>'
            book = f'<workbook xmlns:r="{links}"><sheets>{listing}</sheets></workbook>'
            archive.writestr("xl/workbook.xml", book)
            archive.writestr(
                "xl/_rels/workbook.xml.rels", f"<Relationships>{relations}</Relationships>"
            )
            root = f'<Relationship Id="r" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
            archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        return file.getvalue()

    return workbook
