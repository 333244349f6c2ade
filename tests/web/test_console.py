"""The console in a real browser, mounted under a prefix."""

import re
import shutil
from contextlib import ExitStack, suppress

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect, sync_playwright
from support import PATIENCE, noop, wait_until
from web_support import NIGHTLY, TOKEN, execute, manager_with_handlers, served

from rearm import Retry, current_run
from rearm.manager import TaskDefinition
from rearm.web import create_app

CHROMIUM = shutil.which("chromium")
MARKUP = '<img src=x onerror="alert(1)"><b>茶馆</b>'

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="install Debian's `chromium` to run the console's tests")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: Playwright keeps an event loop running in this thread.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def console(browser):
    """Opens a manager's console. A script error, or anything that the security policy blocks, fails the test."""
    faults = []

    def open_console(manager, fragment="", *, token=TOKEN, auth=None):
        host = FastAPI()
        host.mount("/ops/任务", create_app(manager, token=token, auth=auth))
        address = stack.enter_context(served(host))
        page = stack.enter_context(browser.new_context(timezone_id="America/Lima")).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: re.search("Policy|Trusted", message.text) and faults.append(message.text))
        page.clock.install()
        page.goto(f"{address}/ops/任务{fragment}")
        if token:
            sign_in(page, "wrong")
            expect(page.get_by_role("alert")).to_have_text("That token is not right.")
            sign_in(page, token)
        return page

    with ExitStack() as stack:
        yield open_console
    assert faults == []


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def field(page, label):
    return page.get_by_label(label, exact=True)


def confirm(page, verb):
    press(page.get_by_role("dialog"), verb)


def save(page):
    page.locator("button.primary").click()
    expect(page.locator(".facts")).to_be_visible()


def refreshed(page, locator):
    """Wait for what only the live refresh can bring, skipping the pauses between its turns."""

    def shown():
        page.clock.fast_forward(15_000)
        with suppress(BrowserTimeout):
            locator.wait_for(timeout=1_000)
        return locator.is_visible()

    wait_until(shown)


def test_staff_create_watch_edit_and_disable_a_task_and_read_its_failure(console, make_scheduler, url):
    scheduler, id = make_scheduler(), "<i>商户 a?b#c%41"
    manager = manager_with_handlers(scheduler, url)
    scheduler.start()
    page = console(manager)
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    follow(page, "New task")
    for label, text in {"Id": id, "Title": MARKUP, "Description": f"{MARKUP}!"}.items():
        field(page, label).fill(text)
    field(page, "Handler").select_option("push")
    field(page, "merchant").fill(MARKUP)
    field(page, "Interval").check()
    field(page, "Every").fill("1 Day")
    save(page)
    refreshed(page, page.locator(".runs").get_by_text("Succeeded"))
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator(".facts")).to_contain_text("Every day")
    expect(page.locator(".plot circle")).to_have_count(2)
    texts = {"title": MARKUP, "description": f"{MARKUP}!", "zone": "UTC"}
    assert manager.get(id).definition == TaskDefinition(
        id, "push", fixed_rate="1d", params={"merchant": MARKUP}, **texts
    )

    follow(page, "Edit")
    field(page, "fail").select_option("true")
    save(page)
    press(page, "Disable")
    expect(page.locator(".facts .badge")).to_have_text("Disabled")
    assert not manager.get(id).enabled
    press(page, "Run now")
    refreshed(page, page.get_by_role("button", name="Traceback"))
    press(page, "Traceback")
    expect(page.locator(".trace")).to_contain_text(f"ValueError: no answer from {MARKUP}")
    assert page.locator("main img, main b").count() == 0

    follow(page, "Tasks")
    expect(page.get_by_role("img", name="Newest first: Failed, Succeeded")).to_be_visible()
    assert page.locator("main img, main b").count() == 0
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_editor_previews_as_one_types_and_puts_errors_beside_their_fields(console, manager):
    def complaint(label, pattern):
        expect(field(page, label)).to_have_accessible_description(re.compile(pattern))

    manager.save(TaskDefinition("taken", **NIGHTLY))
    page = console(manager, "#/new")
    field(page, "Cron").check()
    field(page, "Cron expression").fill("*/59 * * * * *")
    minutes = ["00:59", "01:00", "01:59", "02:00", "02:59"]
    expect(page.locator(".preview time")).to_have_text([f"Mon 2030-01-07 00:{each}" for each in minutes])
    field(page, "Cron expression").fill("0 0 25 * * ?")
    complaint("Cron expression", "outside 0-23")
    expect(page.locator(".preview time")).to_have_count(0)

    field(page, "Weekly").check()
    field(page, "Fri").check()
    field(page, "Time of day").fill("18:30")
    field(page, "Time zone").fill("asia/shanghai")
    field(page, "Start").fill("2030-01-10T00:00")
    expect(page.locator(".preview time").first).to_have_text("Fri 2030-01-11 18:30:00")

    field(page, "Id").fill("taken")
    field(page, "Handler").select_option("push")
    page.get_by_text("Options", exact=True).click()
    field(page, "Attempts").fill("3")
    field(page, "First retry after").fill("5")
    field(page, "limit").fill("many")
    for label, cause, right in [
        ("merchant", "required", "007"),
        ("First retry after", "has no unit", "5s"),
        ("limit", "must be int", " ０１０ "),
        ("Id", "has this id already", ".."),
    ]:
        press(page, "Create task")
        complaint(label, cause)
        expect(field(page, label)).to_be_focused()
        field(page, label).fill(right)
    follow(page, "Runs")
    confirm(page, "Cancel")
    save(page)
    schedule = {"cron": "0 30 18 ? * MON,FRI", "zone": "Asia/Shanghai", "start_at": "2030-01-10"}
    expected = TaskDefinition("..", "push", params={"merchant": "007", "limit": 10}, retry=Retry(3, "5s"), **schedule)
    assert manager.get("..").definition == expected


def test_the_editor_changes_only_what_the_user_changed(console, manager, clock):
    odd = {"id": 2**63 + 1, "whole": 1.0, "tiny": 1e-7, "__proto__": {"a": [None]}, "text": " a\r\nb "}
    in_a_fold = {"zone": "Europe/Berlin", "start_at": "2030-10-27T02:30:00.000123+01:00", "end_at": "2040-01-01"}
    options = {"misfire": "skip", "misfire_grace": "5s", "timeout": "1h", "recover": True, "description": "a\r\nb "}
    shapes = [
        {"handler": "anything", "params": odd, "fixed_rate": "90s", **in_a_fold, **options},
        {"handler": "push", "params": {"merchant": "", "limit": None}, "fixed_delay": "1h", "initial_delay": "5m"},
        {**NIGHTLY, "cron": "30 9 * * mon-fri", "retry": Retry(4, "2s", 1.5, "1h", (OSError, KeyError))},
        {"handler": "push", "params": {"merchant": " A\n", "limit": 2**63 + 1}, "at": "2030-02-01T00:00:00.5"},
    ]
    before = [manager.save(TaskDefinition(f"t{number}", **shape)) for number, shape in enumerate(shapes)]
    clock.advance("1s")
    page = console(manager)
    for number, shape in enumerate(shapes):
        page.evaluate("id => location.hash = `#/edit?id=${id}`", f"t{number}")
        field(page, "Title").fill("renamed")
        save(page)
        after = manager.get(f"t{number}")
        assert after.definition == TaskDefinition(f"t{number}", **{"zone": "UTC"} | shape, title="renamed")
        assert after.next_run_time == before[number].next_run_time

    follow(page, "Edit")
    field(page, "Title").fill("mine")
    theirs = manager.save(TaskDefinition("t3", **NIGHTLY, title="theirs"))
    press(page, "Save changes")
    expect(page.get_by_role("alert")).to_contain_text("Someone else changed this task")
    assert manager.get("t3") == theirs
    press(page, "Load their version")
    expect(field(page, "Title")).to_have_value("theirs")


def test_the_list_pages_searches_and_refreshes_without_taking_the_focus(console, manager, scheduler, url):
    for number in range(26):
        manager.save(TaskDefinition(f"t{number:02}", **NIGHTLY, title="长" * 200 * (number == 1)))
    execute(url, "UPDATE rearm_tasks SET definition = 'rubbish' WHERE id = 't25'")
    scheduler.schedule(noop, "1h", name=MARKUP)
    page = console(manager)
    press(page, "Next page")
    expect(page.locator("tbody .badge")).to_have_text(["Unreadable"])
    press(page, "Delete: t25")
    confirm(page, "Cancel")
    assert manager._store.count_tasks(None) == 26
    press(page, "Delete: t25")
    confirm(page, "Delete")
    expect(page.get_by_text("1–25 of 25")).to_be_visible()
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.keyboard.press("/")
    page.keyboard.type("T2")
    expect(page.locator("tbody tr")).to_have_count(5)
    expect(field(page, "Search")).to_be_focused()
    switch = page.get_by_role("switch", name="t22")
    switch.press("Space")
    expect(switch).not_to_be_checked()
    manager.delete("t20")
    manager.save(TaskDefinition("t21-new", **NIGHTLY))
    refreshed(page, page.get_by_role("link", name="t21-new", exact=True))
    expect(switch).to_be_focused()

    page.route("**/api/tasks?*", lambda route: route.abort())
    refreshed(page, page.get_by_text("may be out of date"))
    expect(switch).to_be_focused()
    follow(page, "In memory")
    expect(page.locator("tbody .name")).to_have_text([MARKUP])


def test_with_the_hosts_cookie_the_console_can_interrupt_and_another_site_cannot(console, make_scheduler, url):
    scheduler = make_scheduler()
    manager = manager_with_handlers(scheduler, url)
    manager.scheduled(id="wait", fixed_rate="1d")(lambda: current_run().sleep("1h"))
    scheduler.start()
    page = console(manager, "#/health", token=None, auth=lambda request: request.cookies.get("user") == "staff")
    expect(page.get_by_text("Sign in to the application")).to_be_visible()
    page.context.add_cookies([{"name": "user", "value": "staff", "domain": "127.0.0.1", "path": "/"}])
    press(page, "Try again")
    refreshed(page, page.get_by_text("1 of 8 busy"))

    other, target = FastAPI(), page.url.partition("#")[0] + "api/tasks/wait/disable"
    other.get("/")(lambda: HTMLResponse(f'<form method="post" action="{target}"><button>Go</button></form>'))
    with served(other) as address, page.context.new_page() as tab:  # another port, to which cookies are blind
        tab.goto(address)
        press(tab, "Go")
        expect(tab.locator("body")).to_contain_text("cross_site")
    assert manager.get("wait").enabled

    follow(page, "Tasks")
    press(page, "Interrupt: wait")
    confirm(page, "Interrupt")
    refreshed(page, page.get_by_role("img", name="Newest first: Interrupted"))
