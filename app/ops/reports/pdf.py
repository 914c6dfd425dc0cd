"""A report as PDF. Text is drawn line by line, so nothing in it is ever read as markup."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path

from reportlab.lib.pagesizes import A4
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from app.ops.reports.outline import Block, Fact, Heading, Passage, code_point, visible

MOST_PAGES = 100
WIDTH, HEIGHT = A4
MARGIN = 56
LEADING = 1.4
BODY_SIZE = 9.5
HEADING_SIZES = (18, 13, 11, 10)
LABEL_FONT = "Helvetica-Bold"
FACT_INDENT = 80
PASSAGE_INDENT = 10
LACKING = "[U+...] stands for a character that this PDF cannot draw. The Markdown report has it."
CUT_SHORT = f"Cut short at {MOST_PAGES} pages. The Markdown report is complete."


@dataclass(frozen=True)
class _Line:
    text: str = ""
    label: str = ""
    size: float = BODY_SIZE
    indent: float = 0
    space_before: float = 0
    ruled: bool = False
    lacking: bool = False

    @property
    def height(self) -> float:
        return self.space_before + self.size * LEADING


class PdfRenderer:
    """For one thread at a time, since ReportLab keeps state in the font."""

    def __init__(self, font_file: Path | None) -> None:
        source = font_file or files("font_roboto") / "files" / "Roboto-Regular.ttf"
        font = TTFont(source.name, BytesIO(source.read_bytes()))
        pdfmetrics.registerFont(font)
        self._font = source.name
        # Letters are set from left to right, which would spell a right-to-left script backwards.
        self._widths: dict[str, float] = {
            chr(code): width / 1000
            for code, width in font.face.charWidths.items()
            if font.face.charToGlyph.get(code) and unicodedata.bidirectional(chr(code)) not in ("R", "AL")
        }

    def render(self, blocks: Iterable[Block]) -> bytes:
        output = BytesIO()
        canvas = Canvas(output, pagesize=A4)
        canvas.setTitle("Run report")
        pages = _paginate(line for block in blocks for line in self._lines(block))
        for number, page in enumerate(pages, 1):
            cut_short = number == MOST_PAGES and next(pages, None) is not None
            notes = [LACKING] * any(line.lacking for line in page) + [CUT_SHORT] * cut_short
            self._draw(canvas, page, number, notes)
            if cut_short:
                break
        canvas.save()
        return output.getvalue()

    def _lines(self, block: Block) -> Iterator[_Line]:
        match block:
            case Heading(level, title, quoted):
                size, label = HEADING_SIZES[level - 1], f"{title}: " if quoted else title
                yield from self._wrap(quoted, label, size, pdfmetrics.stringWidth(label, LABEL_FONT, size), size)
                yield _Line(size=size / 4)
            case Fact(label, quoted):
                yield from self._wrap(quoted, label, BODY_SIZE, FACT_INDENT)
            case Passage(label, quoted):
                yield _Line(label=label, space_before=5)
                yield from self._wrap(quoted.rstrip("\n"), "", BODY_SIZE, PASSAGE_INDENT)

    def _wrap(self, quoted: str, label: str, size: float, indent: float, space: float = 0) -> Iterator[_Line]:
        room, ruled = (WIDTH - 2 * MARGIN - indent) / size, not label
        for paragraph in visible(quoted).expandtabs(4).split("\n"):
            for characters in self._rows(paragraph, room):
                text = "".join(map(self._drawn, characters))
                yield _Line(text, label, size, indent, space, ruled, lacking=text != characters)
                label, space = "", 0

    def _rows(self, paragraph: str, room: float) -> Iterator[str]:
        """Breaks after a space where there is one, and otherwise anywhere."""
        start = 0
        while True:
            end, used = start, 0.0
            while end < len(paragraph) and (used := used + self._width(paragraph[end])) <= room:
                end += 1
            if end == len(paragraph):
                yield paragraph[start:]
                return
            end = paragraph.rfind(" ", start, end) + 1 or max(end, start + 1)
            yield paragraph[start:end]
            start = end

    def _drawn(self, character: str) -> str:
        return character if character in self._widths else code_point(character)

    def _width(self, character: str) -> float:
        # Never nothing, or a line could hold any number of combining marks and the page limit would bound no work.
        if character in self._widths:
            return max(self._widths[character], 0.1)
        return sum(self._widths.get(each, 1) for each in code_point(character))

    def _draw(self, canvas: Canvas, page: list[_Line], number: int, notes: list[str]) -> None:
        y = HEIGHT - MARGIN
        canvas.setStrokeGray(0.7)
        for line in page:
            y -= line.height
            if line.label:
                canvas.setFont(LABEL_FONT, line.size)
                canvas.drawString(MARGIN, y, line.label)
            if line.ruled:
                canvas.line(MARGIN + 1, y - 3, MARGIN + 1, y - 3 + line.height)
            canvas.setFont(self._font, line.size)
            canvas.drawString(MARGIN + line.indent, y, line.text)
        canvas.setFont("Helvetica", 8)
        canvas.drawRightString(WIDTH - MARGIN, MARGIN / 2, str(number))
        for place, note in enumerate(notes):
            canvas.drawString(MARGIN, MARGIN / 2 + 10 * place, note)
        canvas.showPage()


def _paginate(lines: Iterable[_Line]) -> Iterator[list[_Line]]:
    page: list[_Line] = []
    used = 0.0
    for line in lines:
        # A heading or a label needs room for some of what it introduces.
        needed = line.height + (3 * BODY_SIZE * LEADING if line.space_before else 0)
        if used + needed > HEIGHT - 2 * MARGIN:
            yield page
            page, used = [], 0
        page.append(line)
        used += line.height
    yield page
