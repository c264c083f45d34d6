"""Uses the console in headless Chromium as an operator would. Arguments: its address, and a folder for screenshots."""

import shutil
import sys

from playwright.sync_api import expect, sync_playwright

url, screenshots = sys.argv[1:]
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
# Those below WCAG's contrast of 4.5. A canvas lays the backgrounds over each other.
FAINT_TEXTS = """() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = colours => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const linear = value => value <= 10 ? value / 3295 : ((value / 255 + 0.055) / 1.055) ** 2.4;
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = element => element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const hasText = element => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
  return [...document.querySelectorAll("body :not(title)")].filter(hasText).filter(element => {
    const ink = getComputedStyle(element)[element instanceof SVGElement ? "fill" : "color"];
    const ratio = luminance([ink]) / luminance(behind(element));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map(element => element.textContent);
}"""


def shoot(page, name):
    page.screenshot(path=f"{screenshots}/{name}.png", full_page=True)


def look_at(page, name):
    """Light and dark, wide and narrow: nothing may stick out, and all text must stand out from what is behind it."""
    for scheme, width in [("dark", 375), ("dark", 1200), ("light", 375), ("light", 1200)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 600})
        shoot(page, f"{name}-{scheme}-{width}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, (name, width)
        assert page.evaluate(FAINT_TEXTS) == [], (name, scheme, page.evaluate(FAINT_TEXTS))


def find(page, message_id):
    page.get_by_label("Message id").fill(message_id)
    page.keyboard.press("Enter")


def overview_and_search(page):
    for cause in [
        "for billing failed with delivery_failed",
        "failed with no_receiver",
        "failed with mixed_datasources",
    ]:
        expect(page.get_by_text(f"1 message {cause}")).to_be_visible()
    expect(page.locator(".traffic a")).not_to_have_count(0)
    look_at(page, "overview")
    page.get_by_role("link", name="2 failed", exact=True).click()
    expect(page.locator("tr .state")).to_have_text(["failed"] * 2)
    page.get_by_role("combobox", name="state").select_option("any")
    page.get_by_label("datasource").fill("871687120000020019")
    page.get_by_label("since").fill("1h")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tr .state")).to_have_text(["delivered"] * 3)
    look_at(page, "search")
    page.get_by_role("link", name="Messages").click()
    for width in [1280, 1920]:
        page.set_viewport_size({"width": width, "height": 600})
        shoot(page, f"messages-{width}")
        assert page.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth"), width
    expect(page.get_by_text("measured 2026-03-29").first).to_be_visible()
    page.get_by_label("until").fill("tomorrowish")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a time")


def message_pages(page):
    find(page, "3-branches")
    expect(page.locator(".tree b")).to_have_text(["billing/notices", "billing/documents", "archive/raw"])
    expect(page.locator(".tree li").first).to_contain_text("routes[1], when")
    look_at(page, "branches")
    find(page, "2-falls-back")
    expect(page.get_by_text("this is its fallback").first).to_be_visible()
    expect(page.locator(".plot path")).to_have_count(1)
    expect(page.locator("pre").last).to_contain_text("<code>000</code>")
    find(page, "1-stays")
    expect(page.locator(".event").first).to_have_text("received")
    look_at(page, "message")
    page.screenshot(
        path=f"{screenshots}/readme.png", full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": 920}
    )
    expect(page).to_have_title("MeasurementSeriesNotification 1-stays · gridpost")
    page.locator(".plot .slot").nth(6).hover()
    expect(page.locator(".plot text:visible")).to_have_text("1.020 KWH, from 2026-03-29 01:30:00Z")
    expect(page.locator(".values text")).to_have_text(["0.0", "0.5", "1.0", "1.5"])
    page.get_by_text("as a table").click()
    expect(page.get_by_role("cell", name="1.020")).to_be_visible()
    find(page, "markup")
    expect(page.locator("dd", has_text=MARKUP)).to_have_count(1)
    expect(page.locator("img, script")).to_have_count(0)
    find(page, MARKUP)
    expect(page.locator(".notice")).to_contain_text(f"no message {MARKUP}")


def point_pages(page):
    find(page, "871687120000020019")
    expect(page.get_by_text("the last was 29 March")).to_be_visible()
    look_at(page, "point-empty")
    page.get_by_role("link", name="Show that week").click()
    expect(page.locator(".plot path")).not_to_have_count(0)
    look_at(page, "point")
    find(page, "871687120000099994")
    page.get_by_label("owner").select_option("enrx_org_004")
    page.get_by_role("button", name="Give it this owner").click()
    expect(page.locator("pre")).to_contain_text("871687120000099994,,")
    look_at(page, "point-unknown")
    page.goto(f"{url}reassign")
    look_at(page, "reassign")


def other_pages(page):
    page.get_by_role("link", name="Missing data").click()
    expect(page.locator(".calendar a")).to_have_count(31)
    page.locator(".calendar a").first.click()
    expect(page.locator("tr .state")).to_have_text(["none"] * 2)
    look_at(page, "missing")
    page.get_by_role("link", name="Hubs").click()
    look_at(page, "hubs")
    page.get_by_role("link", name="Configuration").click()
    look_at(page, "history")
    page.get_by_role("link", name="Version 2").click()
    expect(page.locator("dd", has_text=MARKUP)).to_have_count(1)
    expect(page.locator(".added").first).to_be_visible()
    look_at(page, "version")


def queues(page):
    page.get_by_role("link", name="Queues").click()
    blocked = page.locator(".card", has_text="to billing: 871687120000020002")
    expect(blocked).to_contain_text(f"HTTP 400: {MARKUP}")
    expect(blocked.locator("tr .state")).to_have_text(["holding"] * 2)
    look_at(page, "queues")
    blocked.get_by_role("button", name="Retry").dblclick()
    expect(page.get_by_role("status")).to_contain_text("queued again")
    unrouted = page.locator(".card", has_text="no_receiver")
    unrouted.get_by_text("Cancel…").click()
    unrouted.get_by_label("Reason", exact=True).fill("not ours")
    unrouted.get_by_label("Tell the sender").check()
    unrouted.get_by_role("button", name="Give it up for good").click()
    expect(page.get_by_role("status")).to_contain_text("a negative acknowledgement follows")


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("google-chrome") or shutil.which("chromium"),
        args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    )
    expect.set_options(timeout=60_000)
    page = browser.new_page(viewport={"width": 1200, "height": 600})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(url)
    overview_and_search(page)
    message_pages(page)
    point_pages(page)
    other_pages(page)
    queues(page)
    assert all(request.startswith(url) for request in requests), requests
    assert not complaints, complaints
