"""A job's page, handlers' options, secrets, and tasks that follow one another or run in shards."""

import re

from console_support import confirm, field, fits_the_width, follow, on_sqlite_and_postgres, press, refreshed, save
from playwright.sync_api import expect
from support import noop, wait_until
from web_support import NIGHTLY, Gate

from rearm import Retry, TaskScheduler, current_run
from rearm.manager import TaskDefinition, TaskManager


def fact(page, label):
    return page.locator(".facts > div", has=page.get_by_text(label, exact=True)).locator("dd")


def open_options(page):
    page.get_by_text("Options", exact=True).click()


def test_a_job_shows_its_priority_key_checkpoint_and_result_and_links_to_what_it_waits_for(console, manager, clock):
    @manager.handler("load", key="shop:{shop}", priority=7, keep_result=True)
    def load(shop: int):
        if current_run().last_checkpoint is None:
            current_run().checkpoint({"row": 2**63 + 1})
            raise OSError("the disk is full")
        return {"rows": 12}

    manager.schedule("load", params={"shop": 4}, id="import")
    manager.schedule("anything", id="publish", depends_on=["import"])
    clock.advance("1s")
    page = console(manager, "#/task?id=publish", phone=True)
    expect(fact(page, "State")).to_have_text("Blocked")
    expect(page.locator(".notice")).to_have_text("It waits for 1 job to succeedimport Failed")
    follow(page, "import")
    expect(fact(page, "Priority")).to_have_text("7")
    expect(fact(page, "One at a time, by key")).to_have_text("shop:4")
    expect(fact(page, "Checkpoint")).to_contain_text(str(2**63 + 1))
    assert fits_the_width(page)

    manager.retry_failed()
    clock.advance("1s")
    refreshed(page, fact(page, "Result"))
    expect(fact(page, "Result")).to_have_text('{ "rows": 12 }')
    page.locator("td.col-scheduled a").first.click()
    expect(fact(page, "Attempt")).to_have_text("2")
    expect(fact(page, "Result")).to_have_text('{ "rows": 12 }')


def test_a_job_behind_a_key_links_to_its_holder(console, make_scheduler, url):
    manager = TaskManager(make_scheduler(), url)
    with Gate(manager) as gate:
        for id in "first", "second":
            manager.schedule("gate", id=id, key="ledger")
        manager.scheduler.start()
        wait_until(lambda: gate.runs and manager.status("second").state == "blocked")
        page = console(manager, "#/task?id=second")
        expect(page.locator(".notice", has_text="“ledger”").get_by_role("link")).to_have_text(["first"])


def test_a_handlers_options_are_the_forms_defaults_where_nothing_was_typed(console, manager):
    retry = Retry(8, "30s", jitter=0.2, unless=KeyError)
    manager.handler("mail", retry=retry, priority=5, expires="1d", timeout="1m", keep_result=True)(noop)
    page = console(manager, "#/new")
    field(page, "Id").fill("t")
    open_options(page)
    expect(field(page, "Run again if a deploy or a crash cuts it short")).to_be_checked()
    field(page, "Time limit").fill("9m")
    field(page, "Handler").select_option("mail")
    expect(field(page, "Attempts")).to_have_value("8")
    field(page, "Handler").select_option("anything")
    expect(field(page, "Priority")).to_have_value("0")
    field(page, "Handler").select_option("mail")

    typed = {"Priority": "101", "One at a time, by key": "shop:{shop}", "Random extra wait": "20"}
    for label, text in typed.items():
        field(page, label).fill(text)
    press(page, "Create task")
    expect(page.get_by_role("alert")).to_contain_text(f"Correct these: {', '.join(typed)}")
    for label, text in zip(typed, ["-3", "mail", "0.2"], strict=True):
        field(page, label).fill(text)
    field(page, "Alert after failures in a row").fill("3")
    save(page)
    options = {"priority": -3, "key": "mail", "expires": "1d", "timeout": "9m", "keep_result": True, "alert_after": 3}
    expected = TaskDefinition("t", "mail", cron="0 0 9 * * ?", zone="UTC", retry=retry, **options)
    assert manager.get("t").definition == expected
    follow(page, "Edit")
    save(page)
    assert manager.get("t").revision == 1


def test_a_secret_is_hidden_kept_through_edits_and_runs_and_asked_for_when_a_deleted_task_returns(
    console, manager, clock
):
    calls = []

    @manager.handler("sync")
    def sync(host: str, password: str):
        calls.append((host, password))

    manager.save(TaskDefinition("t", "sync", cron="@yearly", params={"host": "a", "password": "hunter2"}))
    operator = console(manager, "#/task?id=t", role="operator")
    press(operator, "Run with…")
    expect(field(operator, "password")).to_have_attribute("placeholder", "Hidden, and kept if left empty")
    field(operator, "host").fill("b")
    assert "hunter2" not in operator.content()
    confirm(operator, "Run")
    expect(operator.locator(".toast")).to_be_visible()
    clock.advance("1s")
    assert calls == [("b", "hunter2")]

    page = console(manager, "#/edit?id=t", role="admin")
    expect(field(page, "password")).to_have_attribute("type", "password")
    field(page, "host").fill("c")
    save(page)
    assert manager.get("t").definition.params == {"host": "c", "password": "hunter2"}
    press(page, "Changes")
    press(page, "Restore earlier")
    expect(page.locator("dialog dt")).to_have_text(["Parameter host"])
    confirm(page, "Restore")
    expect(page.locator(".toast")).to_contain_text("Restored")
    assert manager.get("t").definition.params == {"host": "a", "password": "hunter2"}

    manager.delete("t")
    refreshed(page, page.locator(".deed").get_by_text("Deleted"))
    page.get_by_role("button", name="Restore earlier").first.click()
    confirm(page, "Restore")
    expect(field(page, "password")).to_have_accessible_description(re.compile("is required"))
    field(page, "password").fill("new")
    confirm(page, "Restore")
    expect(page.locator(".facts")).to_be_visible()
    assert manager.get("t").definition.params == {"host": "a", "password": "new"}


def test_a_task_that_no_node_declares_is_offered_for_adoption(console, manager, clock, url):
    with TaskScheduler(zone="UTC", clock=clock) as scheduler:
        TaskManager(scheduler, url, node="old").scheduled(id="sweep", fixed_rate="1h")(noop)
        clock.advance("1s")
    manager.handler(manager.get("sweep").definition.handler)(noop)
    clock.advance("70m")
    page = console(manager, role="admin")
    expect(page.locator(".overdue")).to_contain_text("no live node declares it")
    follow(page, "Delete or adopt it")
    expect(page.locator(".notice button")).to_have_text(["Adopt", "Delete"])
    press(page, "Adopt")
    confirm(page, "Adopt")
    expect(page.locator("#view .notice")).to_have_count(0)
    clock.advance("1s")
    assert [run.node for run in manager.runs("sweep", outcome="succeeded")] == ["node-1", "old"]


def test_a_follower_and_shards_are_chosen_in_the_editor(console, manager):
    manager.save(TaskDefinition("extract", **NIGHTLY))
    page = console(manager, "#/new")
    field(page, "Id").fill("report")
    field(page, "Handler").select_option("anything")
    field(page, "Random delay").fill("5m")
    field(page, "After another task").check()
    expect(page.locator("#leaders option")).to_have_attribute("value", "extract")
    field(page, "After the task").fill("extrct")
    press(page, "Create task")
    expect(page.get_by_text("The task was not saved")).to_be_visible()
    for _ in range(2):  # The preview does not look for the leader, and its answer must leave the save's mark alone.
        page.wait_for_event("request", lambda request: request.url.endswith("/preview"))
    expect(field(page, "After the task")).to_have_accessible_description(re.compile("extrct"))
    field(page, "After the task").fill("extract")
    expect(page.locator(".preview .words")).to_contain_text("extract")
    open_options(page)
    field(page, "Shards").fill("4")
    save(page)
    assert manager.get("report").definition == TaskDefinition(
        "report", "anything", follows="extract", shards=4, zone="UTC"
    )
    follow(page, "Edit")
    save(page)
    assert manager.get("report").revision == 1

    page.evaluate("location.hash = '#/edit?id=extract'")
    field(page, "After another task").check()
    field(page, "After the task").fill("report")
    press(page, "Save changes")
    expect(field(page, "After the task")).to_have_accessible_description(re.compile("extract.*report.*extract"))


@on_sqlite_and_postgres
def test_a_sharded_run_is_one_line_that_opens_and_a_chain_shows_each_state_for_a_slot(console, manager, clock):
    broken = set()

    @manager.handler("extract")
    def extract():
        if current_run().shard in broken:
            raise OSError("the disk is full")

    manager.save(TaskDefinition("extract", "extract", cron="0 0 2 * * ?", shards=16))
    manager.save(TaskDefinition("report", "anything", follows="extract"))
    manager.save(TaskDefinition("mail", "anything", follows="report"))
    clock.advance("1d")
    broken.add(5)
    clock.advance("1d")
    page = console(manager, "#/task?id=report", role="operator", phone=True)
    chain = page.locator(".chain li")
    expect(chain).to_have_text(["extractFailed15 of 16, 1 failed", "reportNot run", "mailNot run"])
    field(page, "Scheduled").select_option(label="2030-01-07 02:00:00")
    expect(chain).to_have_text(["extractSucceeded16 of 16", "reportSucceeded", "mailSucceeded"])
    assert fits_the_width(page)

    follow(page, "extract")
    expect(page.locator("td.col-outcome")).to_have_text(["Failed15 of 16, 1 failed", "Succeeded16 of 16"])
    page.get_by_role("button", name="Shards").first.click()
    expect(page.locator(".shards a")).to_have_count(16)
    assert fits_the_width(page)
    follow(page, "Shard 5: Failed")
    press(page, "Run again")
    confirm(page, "Run again")
    expect(page.locator(".toast")).to_be_visible()
    broken.clear()
    clock.advance("1s")
    assert len(manager.runs("extract")) == 33
    assert len(manager.runs("mail", outcome="succeeded")) == 2
