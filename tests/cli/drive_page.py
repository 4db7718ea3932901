"""Uses shop.html and odd.html, in the current folder, as a person would."""
from pathlib import Path

from browser import open_browser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait


def find(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def expect(selector, text):
    WebDriverWait(browser, 20, 0.05).until(
        lambda _: text in browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent).join()",
            selector),
        f"no {text!r} in {selector}")


def press(*keys):
    ActionChains(browser).send_keys(*keys).perform()


def open_tab(title):
    browser.find_element(By.LINK_TEXT, title).send_keys(Keys.ENTER)
    expect("nav [aria-current=true]", title)


def tab_to(selector):
    for _ in range(20):
        if browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return
        press(Keys.TAB)
    raise AssertionError(f"the Tab key does not reach {selector}")


def flame_graph():
    open_tab("Flame graph")
    tab_to("#frames")
    for _ in range(10):
        if find(".status").text.startswith("price"):
            break
        press(Keys.DOWN)
    expect(".status", "20,000 calls")
    before = find("#frames").screenshot_as_png
    press(Keys.ENTER)
    assert find("#frames").screenshot_as_png != before, "it does not zoom"
    press("o")
    expect("#function h2", "price")


def paths():
    expect(".path[aria-pressed=true]", "18,000 ×")
    expect(".path[aria-pressed=true] .histogram", "items")
    expect(".path[aria-pressed=true] .when", "items <")
    expect(".taken", "/* single */")
    browser.find_elements(By.CSS_SELECTOR, ".path")[1].click()
    expect(".taken", "/* bulk */")
    expect(".path[aria-pressed=true] .histogram", "20 … 40")
    assert "/* single */" not in "".join(e.text for e in browser.find_elements(By.CSS_SELECTOR, ".taken"))
    find("aside input").send_keys("by_ca", Keys.ENTER)
    expect("#function h2", "by_card")
    press(Keys.DOWN)
    expect("#function h2", "by_cash")


def timeline():
    open_tab("Timeline")
    expect("#lanes h3", "shop")
    tab_to("#lanes")
    whole = find(".axis").text
    press("+", "+", Keys.RIGHT)
    assert find(".axis").text != whole, "it does not zoom"
    press(Keys.ESCAPE)
    assert find(".axis").text == whole


def theme():
    light = find("body").value_of_css_property("background-color")
    find("#theme").click()
    assert find("body").value_of_css_property("background-color") != light


def odd_names():
    expect("nav [aria-current=true]", "Lines")
    expect("td", "</script><!--")
    open_tab("Overview")
    expect("td", "</script><img src=x")
    browser.find_element(By.LINK_TEXT, "greet").click()
    expect(".histogram", "<b>")
    for link in browser.find_elements(By.CSS_SELECTOR, "nav a"):
        open_tab(link.text)
        assert not browser.find_elements(By.CSS_SELECTOR, "img")


with open_browser() as browser:
    for page, steps in (("shop.html", (flame_graph, paths, timeline, theme)), ("odd.html", (odd_names,))):
        browser.get(Path(page).resolve().as_uri())
        for step in steps:
            step()
        messages = browser.get_log("browser")
        assert not messages, messages
        assert not browser.execute_script("return performance.getEntriesByType('resource')")
