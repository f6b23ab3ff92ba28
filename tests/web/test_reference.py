"""Swagger UI at /docs. `Tab` records every request to another origin, and every breach of the security policy."""

import json

from playwright.sync_api import expect

from tests.live import live_server
from tests.web.conftest import Tab

TOKEN = "a-token-for-this-test-only"


def execute(operation):
    """The status and the body of the reply."""
    operation.get_by_role("button", name="Execute").click()
    reply = operation.locator(".live-responses-table .response")
    return reply.locator(".response-col_status"), reply.locator(".highlight-code code")


def test_the_reference_lists_every_route_and_executes_a_call(tab, api, server, demo, ask):
    paths = api.get(f"{server.url}/openapi.json").json()["paths"]
    tab.page.goto(f"{server.url}/docs#/tasks/list_tasks")
    expect(tab.page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    tasks = tab.page.locator("#operations-tasks-list_tasks")
    tasks.get_by_placeholder("profile_id").fill(demo)
    tasks.get_by_placeholder("limit").fill("2")
    status, body = execute(tasks)
    expect(status).to_have_text("200")
    assert json.loads(body.inner_text()) == ask("/tasks", limit=2)


def test_a_call_carries_the_token_once_it_is_entered(browser, tmp_path):
    with live_server(tmp_path, env={"NPUSCOPE_TOKEN": TOKEN}) as server, browser.new_context() as context:
        tab = Tab(page := context.new_page(), server.url)
        page.goto(f"{server.url}/docs#/profiles/list_profiles")
        profiles = page.locator("#operations-profiles-list_profiles")
        tab.expect_refusal(401)
        expect(execute(profiles)[0]).to_have_text("401")

        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux input").fill(TOKEN)
        page.get_by_role("button", name="Apply credentials").click()
        page.locator(".modal-ux .btn-done").click()
        expect(execute(profiles)[0]).to_have_text("200")
        assert tab.unexpected_errors() == []
