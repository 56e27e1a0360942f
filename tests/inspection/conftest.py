import io

import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject


@pytest.fixture
def annual_pdf():
    pages = ["Annual report", "Revenue in 2023 was 48.6 million", "Our fleet", "Revenue in 2022 was 41.2 million"]
    writer = PdfWriter()
    for text in pages:
        page, stream = writer.add_blank_page(400, 100), StreamObject()
        stream.set_data(b"BT (%s) Tj ET" % text.encode())
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject()})
        page[NameObject("/Contents")] = stream
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()
