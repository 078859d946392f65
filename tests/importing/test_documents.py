import docx
import pypdf
import pytest
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from companion.core.errors import InputError
from companion.importing.documents import read_text
from tests.importing.samples import build_transcript, write_file, write_zip


def build_pdf_dictionary(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(value) if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )


def write_pdf(path, text="", password=None):
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(200, 200)
    page[NameObject("/Resources")] = build_pdf_dictionary(
        Font=build_pdf_dictionary(F=build_pdf_dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica"))
    )
    content = ContentStream(None, None)
    content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(path)
    return path


def test_read_text_detects_format_by_content(tmp_path):
    document = docx.Document()
    document.add_paragraph("Before")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Blood", "O+"
    document.add_paragraph("After")
    document.save(tmp_path / "word")
    assert read_text(tmp_path / "word") == "Before\n\nBlood | O+\n\nAfter"
    assert read_text(write_pdf(tmp_path / "pdf", "My bike is red.")) == "My bike is red."
    assert read_text(write_file(tmp_path / "a.md", "# Café\r\nopen", "utf-16")) == "# Café\nopen"
    assert read_text(write_file(tmp_path / "chat", build_transcript("two\nlines", "hi"))) == "Sam: two lines\nAna: hi"


def test_unreadable_document_error_names_cause(tmp_path):
    (tmp_path / "binary.txt").write_bytes(bytes(range(32)) * 50)
    causes = {
        write_pdf(tmp_path / "scan.pdf"): "no text",
        write_pdf(tmp_path / "locked.pdf", "x", "secret"): "password",
        write_file(tmp_path / "cut.pdf", "%PDF-1.7\n1 0"): "damaged",
        write_zip(tmp_path / "odd.docx", {"a": "b"}): "isn't a Word document",
        tmp_path / "binary.txt": "isn't text",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_text(path)


def write_docx(path, body, **other_parts):
    parts = {"document": body, **other_parts}
    return write_zip(path, {f"word/{name}.xml": f'<w:x xmlns:w="urn:w">{xml}</w:x>' for name, xml in parts.items()})


def build_paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def test_docx_is_read_with_changes_accepted_and_all_containers(tmp_path):
    text_box = f"<w:txbxContent>{build_paragraph('Box')}</w:txbxContent>"
    inner_table = f"<w:tbl><w:tr><w:tc>{build_paragraph('Inner')}</w:tc></w:tr></w:tbl>"
    body = (
        "<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr><w:t>I do </w:t><w:ins><w:t>not </w:t></w:ins>"
        "<w:del><w:delText>often </w:delText></w:del><w:moveFrom><w:t>moved </w:t></w:moveFrom><w:t>smoke.</w:t></w:p>"
        f"<w:sdt>{build_paragraph('Control')}</w:sdt>"
        f"<w:p><w:Choice>{text_box}</w:Choice><w:Fallback>{text_box}</w:Fallback></w:p>"
        f"<w:tbl><w:tr><w:tc>{build_paragraph('Outer')}</w:tc><w:tc>{inner_table}</w:tc></w:tr></w:tbl>"
    )
    path = write_docx(tmp_path / "a.docx", body, footnotes=build_paragraph("Note"), header1=build_paragraph("Top"))
    assert read_text(path) == "I do not smoke.\n\nControl\n\nBox\n\nOuter | Inner\n\nNote\n\nTop"


def test_docx_paragraph_with_deleted_break_is_joined_to_the_next(tmp_path):
    body = f"<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr><w:t>I do not </w:t></w:p>{build_paragraph('smoke.') * 2}"
    assert read_text(write_docx(tmp_path / "a.docx", body)) == "I do not smoke.\n\nsmoke."


def test_docx_bombs_are_rejected(tmp_path):
    with pytest.raises(InputError, match="would unpack"):
        read_text(write_docx(tmp_path / "a.docx", "<w:p/>" * 2_000_000))
    entity = '<!DOCTYPE t [<!ENTITY a "aaaa">]><t>&a;</t>'
    with pytest.raises(InputError, match="damaged"):
        read_text(write_zip(tmp_path / "b.docx", {"word/document.xml": entity}))


def test_aes_pdf_without_user_password_is_read(tmp_path):
    writer = pypdf.PdfWriter(clone_from=write_pdf(tmp_path / "plain.pdf", "Policy 42"))
    writer.encrypt("", "owner", algorithm="AES-256")
    writer.write(tmp_path / "aes.pdf")
    assert read_text(tmp_path / "aes.pdf") == "Policy 42"
