"""Small documents of each format, made here so that no one else's files are needed."""

import io
import zipfile
from email.message import EmailMessage


def pdf(pages, trailer=b"", page=b"", catalog=b"", inherits=False, more=()):
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %s >>" % catalog,
        b"",
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    kids, fonts = [], b"/Resources << /Font << /F1 3 0 R >> >>"
    for text in pages:
        lines = b" ".join(b"(%s) '" % line.encode() for line in text.splitlines())
        stream = b"BT /F1 18 Tf 22 TL 40 760 Td %s ET" % lines
        objects.append(b"<< /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream))
        frame = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] %s /Contents %d 0 R %s >>"
        objects.append(frame % (b"" if inherits else fonts, len(objects), page))
        kids.append(b"%d 0 R" % len(objects))
    objects[1] = b"<< /Type /Pages /Count %d /Kids [%s] %s >>" % (len(kids), b" ".join(kids), fonts)
    objects += more
    body, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    return body + b"xref\n0 %d\n%strailer\n<< /Size %d /Root 1 0 R %s >>\nstartxref\n%d\n%%%%EOF\n" % (
        size,
        table,
        size,
        trailer,
        len(body),
    )


def bookmarked_pdf(pages, bookmarks, last=b""):
    """Each bookmark is a level, a title and a page, from 1. `last` is added to the last one."""
    root, links, above = 4 + 2 * len(pages), {}, {}
    above[0] = root
    for number, (level, _, _) in enumerate(bookmarks, root + 1):
        before, link = (above[level], b"Next") if level in above else (above[level - 1], b"First")
        links[before] = links.get(before, b"") + b"/%s %d 0 R " % (link, number)
        above = {depth: above[depth] for depth in range(level)} | {level: number}
    items = [
        b"<< /Title (%s) /Dest [%d 0 R /Fit] %s >>" % (title.encode(), 3 + 2 * page, links.get(number, b""))
        for number, (_, title, page) in enumerate(bookmarks, root + 1)
    ]
    items[-1] = items[-1].replace(b">>", last + b" >>")
    return pdf(pages, catalog=b"/Outlines %d 0 R" % root, more=[b"<< %s >>" % links[root], *items])


def locked_pdf():
    """Its hashes fit no password, the empty one included."""
    hashes = b"/O <%s> /U <%s>" % (b"ab" * 32, b"cd" * 32)
    return pdf(["Locked."], b"/ID [<01> <01>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 %s >>" % hashes)


def scanned_pdf(text):
    import pypdfium2

    picture = pypdfium2.PdfDocument(pdf([text]))[0].render(2).to_pil()
    return _saved(lambda file: picture.save(file, "PDF", resolution=144))


def docx(comment=None):
    import docx as library

    document = library.Document()
    document.add_heading("Kitchen manual", 0)
    document.add_heading("Baking", 1)
    paragraph = document.add_paragraph("The wal")
    paragraph.add_run("nut cake").bold = True
    paragraph.add_run(" needs an hour.")
    if comment:
        document.add_comment(paragraph.runs[0], comment, author="Kit")
    document.add_heading("Prices", 1)
    for row, texts in zip(document.add_table(2, 2).rows, [("Item", "Price"), ("Zeppelin", "12")], strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return _saved(document.save)


def pptx():
    from pptx import Presentation

    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Kitchen manual"
    deck.slides.add_slide(deck.slide_layouts[6])
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Baking"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "The walnut cake needs an hour."
    slide.notes_slide.notes_text_frame.text = "Mention the zeppelin."
    return _saved(deck.save)


def pptx_of_pictures():
    from PIL import Image
    from pptx import Presentation

    deck, picture = Presentation(), io.BytesIO()
    Image.new("RGB", (9, 9)).save(picture, "PNG")
    deck.slides.add_slide(deck.slide_layouts[1]).shapes.add_picture(picture, 0, 0)
    return _saved(deck.save)


def xlsx():
    from xlsxwriter import Workbook

    def save(file):
        with Workbook(file) as book:
            book.add_worksheet("Notes").write_column(0, 0, ["Remark", "None yet"])
            sheet = book.add_worksheet("Baking")
            sheet.write(0, 0, "Oven times")
            sheet.write_row(2, 0, ["Dish", "Minutes", "Since"])
            sheet.write_row(3, 0, ["walnut cake", 60])
            sheet.write(3, 2, 46023, book.add_format({"num_format": "dd/mm/yyyy"}))

    return _saved(save)


def odt():
    spaces = 'xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"'
    body = (
        "<text:tracked-changes><text:p>Deleted zeppelin.</text:p></text:tracked-changes>"
        '<text:h text:outline-level="1">Baking</text:h><text:p>The <text:span>walnut</text:span><text:s/>cake needs an hour.</text:p>'
    )
    return packed(
        {
            "content.xml": f"<office:document-content {spaces}><office:body>{body}</office:body></office:document-content>"
        }
    )


def epub(**more):
    items = "".join(f'<item id="{name}" href="{name}%20.xhtml" media-type="application/xhtml+xml"/>' for name in "ab")
    spine = '<spine><itemref idref="b"/><itemref idref="a"/></spine>'
    files = {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/all.opf"/></rootfiles></container>',
        "book/all.opf": f"<package><metadata><title>Kitchen manual</title></metadata><manifest>{items}</manifest>{spine}</package>",
        "book/a .xhtml": "<html><head><title/></head><body><h1>Baking</h1><p>The walnut cake needs an hour.</p></body></html>",
        "book/b .xhtml": "<html><body><h1>Preface</h1><p>Welcome.</p></body></html>",
    }
    return packed(files | {f"META-INF/{name}.xml": text for name, text in more.items()})


def eml():
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "Kitchen <kitchen@example.com>", "all@example.com", "Crème and baking"
    mail.set_content("See the HTML version.")
    mail.add_alternative("<p>The <b>walnut cake</b> needs an hour, whatever the recipe says.</p>", "html")
    mail.add_attachment(pdf(["A zeppelin."]), "application", "pdf", filename="flight.pdf")
    mail.add_attachment(b"TOKEN=dolphin", "application", "octet-stream", filename="prod.env")
    return bytes(mail)


def packed(files):
    def save(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return _saved(save)


def edited(archive, name, old, new):
    with zipfile.ZipFile(io.BytesIO(archive)) as given:
        files = {member: given.read(member) for member in given.namelist()}
    assert old.encode() in files[name]
    return packed(files | {name: files[name].replace(old.encode(), new.encode(), 1)})


def _saved(save):
    save(file := io.BytesIO())
    return file.getvalue()
