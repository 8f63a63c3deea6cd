"""Reading a report back, as a person would see it."""

import re
from html import unescape


def text_of(html):
    """The words of some HTML, without its styles and pictures."""
    html = re.sub(r"<style>.*?</style>", "", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def section(html, anchor):
    return re.search(rf'<section id="{anchor}".*?</section>', html, re.S)[0]


def cards(html):
    """The decisions of the first screen."""
    first_screen = html.partition("<nav")[0]
    return first_screen.split('<div class="lkmnd-card')[1:]


def command_of(card):
    found = re.search("<pre.*?>(.*?)</pre>", card, re.S)
    return found and unescape(found[1])


def tables(html):
    """Each table, as a list of rows by their headings."""
    found = []
    for table in re.findall("<table.*?</table>", html, re.S):
        rows = [
            [text_of(cell) for cell in re.findall(r"<t[hd] .*?</t[hd]>", row, re.S)]
            for row in re.findall("<tr.*?</tr>", table, re.S)
        ]
        found.append([dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    return found


def shares(text):
    """The percentages in a text."""
    return [float(number) / 100 for number in re.findall(r"([\d.]+)%", text)]
