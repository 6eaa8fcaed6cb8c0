"""A test case with a page in Chromium. With $WITHY_SCREENSHOTS, pictures of its pages go there."""

import importlib
import os
import re
import sys
from typing import Any, ClassVar

from harness import install
from harness.case import ProjectCase
from harness.project import withy_binary
from harness.server import leave_network

PATIENCE_MS = 60_000


class ChromiumCase(ProjectCase):
    chromium: ClassVar[Any]
    playwright: ClassVar[Any]
    page: Any

    @classmethod
    def setUpClass(cls) -> None:
        withy_binary()
        program = install.debian("chromium")
        sys.path.extend(map(str, install.pip("browser").parent.glob("lib/*/site-packages")))
        leave_network()
        cls.playwright = importlib.import_module("playwright.sync_api")
        cls.playwright.expect.set_options(timeout=PATIENCE_MS)
        driver = cls.enterClassContext(cls.playwright.sync_playwright())
        cls.chromium = cls.enterClassContext(driver.chromium.launch(executable_path=program))

    def visit(self, link: str) -> None:
        """Opens it with no cookies. An error in a page fails the test."""
        self.page = self.enterContext(self.chromium.new_context()).new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.set_viewport_size({"width": 1280, "height": 900})
        complaints: list[str] = []
        self.page.on("pageerror", lambda error: complaints.append(str(error)))
        self.page.on("console", lambda it: complaints.extend(re.findall(".*Policy.*", it.text)))
        self.addCleanup(lambda: self.assertEqual(complaints, []))
        self.page.goto(link)

    def expect(self, selector: str) -> Any:
        return self.playwright.expect(self.page.locator(selector))

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).click()

    def look(self, name: str) -> None:
        """The page must fit each width, in both themes."""
        for theme, width in [("dark", 375), ("dark", 1280), ("light", 375), ("light", 1280)]:
            self.page.emulate_media(color_scheme=theme)
            self.page.set_viewport_size({"width": width, "height": 900})
            self.assertLessEqual(self.page.evaluate("document.body.scrollWidth"), width, name)
            if folder := os.environ.get("WITHY_SCREENSHOTS"):
                self.page.screenshot(path=f"{folder}/{name}-{theme}-{width}.png", full_page=True)
