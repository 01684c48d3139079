"""Works the explorer with the mouse and the keyboard. Each step waits until the page is at rest."""

import io
import json

import numpy as np
from matplotlib.image import imread

_AT_REST = """new Promise((resolve) => {
    let calm = 0;
    const look = () => {
        calm = document.body.dataset.ready === "true" ? calm + 1 : 0;
        calm > 2 ? resolve() : requestAnimationFrame(look);
    };
    look();
})"""


def pixels_of(image, color):
    """Return where an image, or a PNG file, has a colour such as "#0072b2"."""
    image = image if isinstance(image, np.ndarray) else 255 * imread(image, "png")[..., :3]
    return abs(image - list(bytes.fromhex(color[1:]))).max(axis=2) < 12


class Tab:
    def __init__(self, browser, url):
        self.browser = browser
        self.open(url)

    def open(self, url):
        self.browser.goto("about:blank")
        self.browser.goto(url)
        self.settle()

    def settle(self):
        self.browser.evaluate(_AT_REST)

    def each(self, selector, expression):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.browser.evaluate(f"{nodes}.map((node) => {expression})")

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def text(self, selector):
        return "\n".join(self.each(selector, "node.innerText"))

    def listed(self):
        return self.texts("#panel-body .id")

    def heading(self):
        return self.text("#listing-head h2")

    def shapes(self, kind, field):
        """Return a field of the shapes that Bokeh was given to draw."""
        return self.browser.evaluate(f"[...app.map.plot.sources.{kind}.data.{field}]")

    def pixel(self, point):
        return self.browser.evaluate(f"app.map.plot.onScreen({point[0]}, {point[1]})")

    def image(self, around=None):
        """Return the screen's colours; if a point of the map is given, only those near it."""
        image = 255 * imread(io.BytesIO(self.browser.screenshot()))[..., :3]
        if around is None:
            return image
        x, y = map(round, self.pixel(around))
        return image[y - 22 : y + 22, x - 22 : x + 22]

    def box_of(self, selector, number=0):
        node = f"document.querySelectorAll({json.dumps(selector)})[{number}]"
        self.browser.evaluate(f"{node}.scrollIntoView({{block: 'nearest'}})")
        return self.browser.evaluate(f"{node}.getBoundingClientRect().toJSON()")

    def click(self, selector, number=0):
        box = self.box_of(selector, number)
        assert box["width"], f"{selector} is not shown"
        self.drag((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def drag(self, start, *path):
        self.browser.move(*start)
        self.browser.down()
        for pixel in path:
            self.browser.move(*pixel)
        self.browser.up()
        self.settle()

    def hover(self, point):
        self.browser.move(*self.pixel(point))
        self.settle()
        return self.text("#tip:not([hidden])")

    def zoom(self, point, notches):
        self.browser.move(*self.pixel(point))
        for _ in range(notches):
            self.browser.wheel(-120)
        self.settle()

    def lasso(self, polygon, tool="#lasso", adding=False):
        self.click(tool)
        if adding:
            self.browser.key_down("Shift")
        self.drag(*map(self.pixel, polygon))
        self.browser.key_up("Shift")

    def press(self, *chords):
        """Press keys, or chords such as ("Control", "a")."""
        for chord in chords:
            keys = [chord] if isinstance(chord, str) else chord
            for key in keys:
                self.browser.key_down(key)
            for key in reversed(keys):
                self.browser.key_up(key)
        self.settle()

    def type_into(self, selector, text, number=0):
        self.click(selector, number)
        keys = [("Shift", "Enter") if key == "\n" else key for key in text]
        self.press(("Control", "a"), "Backspace", *keys, "Enter")

    def search(self, text):
        self.type_into("#search", text)

    def choose(self, selector, value, number=0):
        """Pick an option. The list that drops down is no part of the page, and takes no input."""
        node = f"document.querySelectorAll({json.dumps(selector)})[{number}]"
        change = "dispatchEvent(new Event('change'))"
        self.browser.evaluate(f"Object.assign({node}, {{value: {json.dumps(value)}}}).{change}")
        self.settle()

    def save(self, button):
        return self.browser.download(lambda: self.click(button))
