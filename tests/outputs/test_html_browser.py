"""The pages in headless Chromium."""

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import driftwatch as dw
from driftwatch.outputs.html import History, monitor_page
from driftwatch.service.pages import Shown
from tests.service.fakes import monitor, serving
from tests.support import program, sales

pytestmark = pytest.mark.slow

NAME = '"><img src=x onerror=alert(1)> $\\frac{$ {{7*7}}'
VALUE = "</svg><script>alert(2)</script>大阪"
SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("main *")]
    .filter(e => e.checkVisibility() && e.textContent.trim()).map(e => parseFloat(getComputedStyle(e).fontSize)))"""
CLASHING_LABELS = """[...document.querySelectorAll(".x, .y, .flags")].flatMap(axis => {
    const labels = [...axis.children].filter(e => e.checkVisibility());
    return labels.slice(1).filter((label, i) => {
        const a = labels[i].getBoundingClientRect(), b = label.getBoundingClientRect();
        return a.right > b.left + 1 && b.right > a.left + 1 && a.bottom > b.top + 1 && b.bottom > a.top + 1;
    }).map(label => label.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def tab(browser):
    """A tab that fails the test if a page opens a dialog, logs an error or fetches anything but itself."""
    page, trouble = browser.new_page(), []
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture(scope="module")
def data():
    before, now = sales(6000, 0), sales(6000, 1)
    now.loc[3000:, "shop"] = np.where(now.shop[3000:] == "north", VALUE, now.shop[3000:])
    now.loc[3000:, "postage"] = now.postage.to_numpy()[:3000]
    now.loc[3000:, "rating"] += 2
    return [
        rows.assign(rating=rows.rating * 1e5).rename(columns={"shop": NAME, "rating": "r" * 150})
        for rows in (before, now)
    ]


@pytest.fixture(scope="module")
def result(data):
    return dw.compare(*data, by="express")


@pytest.fixture(scope="module")
def watched(data):
    shown = Shown(dw.Monitor(data[0], window=500, name="a/b? <i>"), History())
    for window in shown.monitor.update(data[1]):
        shown.history.add(window)
    return shown


@pytest.fixture(params=["compare", "monitor"])
def report(request, tab, tmp_path, result, watched):
    page = result.to_html() if request.param == "compare" else monitor_page(watched.view(live=False))
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    tab.goto((tmp_path / "report.html").as_uri())
    return tab


def test_users_text_stays_text(report):
    assert report.locator("script, img").count() == 0
    assert NAME in report.locator("h1").inner_text()
    assert VALUE in report.locator(".bars .literal").all_inner_texts()


@pytest.mark.parametrize("width", [340, 1200])
def test_a_report_fits_the_screen_and_can_be_read(report, width):
    report.set_viewport_size({"width": width, "height": 700})
    report.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert report.evaluate("document.documentElement.scrollWidth") == width
    assert report.evaluate(SMALLEST_TEXT) >= 11
    assert report.evaluate(CLASHING_LABELS) == []
    assert report.locator("h1").bounding_box()["y"] < 150
    assert report.locator(".density").count() >= 2
    for chart in report.locator("svg").all():
        assert chart.bounding_box()["width"] > width / 3
        assert chart.locator("path").count() > 0


def test_marks_differ_in_lightness_and_not_only_in_hue(tab, watched):
    def lightness(selector, paint="fill"):
        colour = tab.locator(selector).first.evaluate(f"e => getComputedStyle(e).{paint}")
        return np.dot([0.21, 0.72, 0.07], [int(part) for part in colour.strip("rgb()").split(",")])

    tab.set_content(monitor_page(watched.view(live=False)))
    assert lightness("path.before") - lightness("path.now", "stroke") > 80
    assert lightness("path.score") - lightness("path.score.over") > 80
    shades = [lightness(f".key .shade{level}", "backgroundColor") for level in range(1, 5)]
    assert np.diff(shades).max() < -40


def test_the_notebook_view_leaves_the_notebook_alone(tab, result):
    notebook = '<div id="cell"><h1>a</h1><p class="banner bad">b</p><table><tr><th>c</th></tr></table></div>'
    styles = """[...document.querySelectorAll("html, body, #cell *")].map(e => [...getComputedStyle(e)]
        .filter(name => !/height|block-size|origin/.test(name))
        .map(name => getComputedStyle(e).getPropertyValue(name)))"""
    tab.set_content(f"<!doctype html>{notebook}")
    before = tab.evaluate(styles)
    tab.set_content(f"<!doctype html>{notebook}{result._repr_html_()}")
    assert tab.evaluate(styles) == before
    assert tab.locator(".dw h1").inner_text().startswith("Drift in ")
    selectors = tab.evaluate("[...document.styleSheets[0].cssRules].flatMap(r => r.selectorText ?? [])")
    assert all(selector.startswith(".dw") for selector in selectors)


def test_a_notebook_gets_the_gist_and_can_unfold_the_rest(tab, result):
    tab.set_content(f"<!doctype html>{result._repr_html_()}")
    assert tab.locator(".distributions").is_visible()
    assert tab.locator(".notes").is_visible()
    assert not tab.locator(".examples").is_visible()
    assert not tab.locator(".undrawn").is_visible()
    tab.get_by_text("The rest of the report").click()
    assert tab.locator(".examples").is_visible()
    assert tab.locator(".relation").first.is_visible()
    assert tab.locator(":is(h1, h2, h3):not(.jp-toc-ignore)").count() == 0


def test_a_notebook_that_drops_styles_and_drawings_shows_no_stray_labels(tab, result):
    tab.set_content(f"<!doctype html>{result._repr_html_()}")
    tab.evaluate("document.querySelectorAll('style, svg').forEach(e => e.remove())")
    tab.get_by_text("The rest of the report").click()
    assert tab.locator(".plot:visible, .bars:visible").count() == 0
    assert tab.get_by_text("The pictures show once this notebook is trusted.").is_visible()


def test_the_overview_puts_trouble_first_and_leads_to_each_monitor(tab, watched):
    monitors = [Shown(monitor("idle"), History()), watched]
    with serving([shown.monitor for shown in monitors]) as address:
        tab.goto(f"http://{address}/")
        assert tab.locator("h2").all_inner_texts() == ["a/b? <i>", "idle"]
        tab.get_by_role("link", name="a/b? <i>").click()
        assert tab.locator("h1").inner_text().startswith("Drift since row 3,000 in ")
        tab.get_by_role("link", name="all monitors").click()
        assert tab.locator("h1").inner_text() == "2 of 2 monitors need a look."
