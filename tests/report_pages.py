"""Reads a report as its reader would: by section, table and chart."""

from html.parser import HTMLParser

import tablewright as tw


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes = html, [], []
        self.texts, self.rows, self.captions = {}, {}, []
        self._sections, self._cell = ["summary"], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        own = dict(attributes)
        if tag == "section":
            self._sections.append(own["id"])
        elif tag == "tr":
            self.rows.setdefault(self._sections[-1], []).append([])
        elif tag in ("td", "th"):
            self._cell = ""
        elif tag == "svg":
            self.captions.append(own["aria-label"])

    def handle_endtag(self, tag):
        if tag == "section":
            self._sections.pop()
        elif tag in ("td", "th"):
            self.rows[self._sections[-1]][-1].append(self._cell)
            self._cell = None

    def handle_data(self, data):
        if self._cell is not None:
            self._cell += data
        if self.lasttag != "style":
            for section in self._sections:
                self.texts[section] = f"{self.texts.get(section, '')} {data}"

    @property
    def text(self):
        return self.texts["summary"]

    @property
    def classes(self):
        return {word for name, value in self.attributes if name == "class" for word in value.split()}

    def table(self, section):
        """The rest of each row, by its first cell."""
        return {row[0]: row[1:] for row in self.rows[section]}


def report_of(folder, model, *rows, **options):
    tw.report(model, folder / "report.html", *rows, **options)
    return Page((folder / "report.html").read_text(encoding="utf-8"))
