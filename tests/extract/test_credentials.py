import base64
import json
from urllib.parse import parse_qsl, quote, quote_plus

import pytest

from tests.fake_api import SECRET, Reply, numbered, page_of
from tidegate.stores import secrets

BASIC = base64.b64encode(f"client:{SECRET}".encode()).decode()
SPELLINGS = [SECRET, quote(SECRET), quote_plus(SECRET), quote_plus(SECRET).lower().replace("k", "K"), BASIC]
SPELLINGS += [base64.b64encode(SECRET.encode()).decode(), SECRET.replace("/", "\\/")]
OAUTH = {"type": "oauth2", "token_url": "/token", "params": {"scope": "read"}}


def assert_no_secret(project, outcome):
    stored = [
        content for bucket in ("raw", "staged", "reports") for content in project.objects(bucket).values()
    ]
    audit = project.sql("SELECT runs::text FROM tidegate.runs")
    everything = f"{outcome.stdout} {outcome.log} {audit} {b' '.join(stored).decode(errors='replace')}"
    assert audit
    assert [spelling for spelling in [*SPELLINGS, "s3cr3t"] if spelling in everything] == []


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ({"type": "bearer"}, "Authorization", f"Bearer {SECRET}"),
        ({"type": "basic"}, "Authorization", f"Basic {BASIC}"),
        ({"type": "header", "name": "X-Key"}, "X-Key", SECRET),
        ({"type": "header", "name": "Authorization", "prefix": "Token"}, "Authorization", f"Token {SECRET}"),
        (None, "Authorization", None),
    ],
)
def test_the_secret_is_presented_as_auth_says(project, api, auth, header, value):
    project.connect_to("api", api.connection | {"password": f"{SECRET}\n"})
    project.pipeline(source={"auth": auth})
    project.run()
    assert api.calls[0].headers[header] == value


@pytest.mark.parametrize("status", [400, 401, 500, 200])
@pytest.mark.parametrize("auth", [{"type": "query", "name": "key"}, {"type": "basic"}])
def test_an_error_that_echoes_the_secret_leaks_it_nowhere(project, api, auth, status):
    api.serve(lambda call: Reply(f'{{"error": "bad {call.target} {call.headers["Authorization"]}"}}', status))
    project.pipeline(source={"auth": auth, "retries": 1})
    outcome = project.run(code=None)
    assert "bad /items" in outcome["error"]
    assert_no_secret(project, outcome)


def test_a_secret_that_the_quote_would_cut_in_two_is_masked_first(project, api):
    api.serve(Reply("x" * 293 + SECRET, 400))
    project.pipeline(source={"auth": {"type": "bearer"}})
    assert_no_secret(project, project.run(code=78))


def test_raw_pages_keep_their_records_and_lose_the_echoed_secret(project, api):
    records = '[{"id": 1,   "price": 1.10}]'
    api.serve(f'{{"echo": {json.dumps(SPELLINGS[:-1])}, "items": {records}, "last": "{SPELLINGS[-1]}"}}')
    project.pipeline(source={"auth": {"type": "basic"}, "records": "items"})
    assert_no_secret(project, project.run())
    assert any(records.encode() in content for content in project.objects("raw").values())


def test_a_checkpoint_holds_no_secret_from_a_next_link(project, api):
    first = {"items": numbered(1), "next": f"/items?after=1&key={quote_plus(SECRET)}"}
    api.serve_in_turn(first, Reply(status=500), {"items": numbered(1, 2)})
    pagination = {"type": "link", "next_path": "next"}
    project.pipeline(
        source={"auth": {"type": "query", "name": "key"}, "records": "items", "pagination": pagination}
    )
    assert_no_secret(project, project.stages("extract", "b1", code=75))
    assert project.stages("extract", "b1")["extracted"] == 2
    assert api.calls[-1].query == {"after": "1", "key": SECRET}


def test_an_oauth2_token_that_expires_on_page_3_is_renewed_once(project, api):
    tokens = []

    @api.serve
    def answer(call):
        if call.path == "/token":
            assert dict(parse_qsl(call.content.decode())) == {
                "grant_type": "client_credentials",
                "scope": "read",
            }
            tokens.append(f"token-{len(tokens)}")
            return {"access_token": tokens[-1]}
        if int(call.query["page"]) >= 3 and call.headers["Authorization"] != "Bearer token-1":
            return Reply(status=401)
        return {"total": 95, "items": page_of(numbered(95), call, 10)}

    pagination = {"type": "page", "total_path": "total"}
    project.pipeline(source={"auth": OAUTH, "records": "items", "pagination": pagination})
    assert project.run()["loaded"] == 95
    assert len(tokens) == 2


def test_an_oauth2_server_may_want_the_secret_in_the_form(project, api):
    @api.serve
    def answer(call):
        if call.path != "/token":
            return Reply({"echo": call.headers["Authorization"]}, 403)
        is_right = dict(parse_qsl(call.content.decode())).get("client_secret") == SECRET
        return {"access_token": "minted-token"} if is_right else Reply(status=401)

    project.pipeline(source={"auth": OAUTH})
    assert '{"echo": "Bearer ***"}' in project.run(code=78)["error"]


def test_a_refused_oauth2_client_is_a_configuration_error(project, api):
    api.serve(Reply({"error": "invalid_client"}, 401))
    project.pipeline(source={"auth": OAUTH, "retries": 3})
    assert "invalid_client" in project.run(code=78)["error"]
    assert len(api.calls) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": None}, "has no password"),
        ({"password": f"{SECRET}\r\nX-Other: 1"}, "a header cannot hold"),
        ({"host": f"http://user:{SECRET}@127.0.0.1"}, "needs a host"),
        ({"port": SECRET}, "is not a connection in JSON"),
    ],
)
def test_a_wrong_connection_is_named_and_not_shown(project, api, change, cause):
    project.connect_to("api", api.connection | change)
    project.pipeline(source={"auth": {"type": "bearer"}})
    outcome = project.run(code=78)
    assert cause in outcome["error"]
    assert_no_secret(project, outcome)


def test_an_oauth2_token_may_go_in_a_header_of_the_apis_own(project, api):
    api.serve_in_turn({"access_token": "first"}, Reply(status=401), {"access_token": "second"}, numbered(1))
    project.pipeline(source={"auth": OAUTH | {"header": "X-Token"}})
    assert project.run()["loaded"] == 1
    assert [call.headers["X-Token"] for call in api.calls] == [None, "first", None, "second"]


def test_a_refusal_that_comes_as_an_empty_list_is_a_refusal(project, api):
    api.serve(Reply([], headers={"X-Login": "AUTHENTICATED_FAILED"}))
    project.pipeline(source={"errors": {"refused_if": {"x-login": "FAILED"}}})
    assert "credentials were refused" in project.run(code=78)["error"]


def test_a_secret_inside_a_record_is_not_quoted_by_stages_that_do_not_know_it(project, api, monkeypatch):
    api.serve([{"id": 1, "url": f"/1?key={quote(SECRET)}"}, {"id": SECRET}])
    project.pipeline({"url": "text"}, {"auth": {"type": "bearer"}}, max_rejected=1)
    project.suite(
        {"type": "expect_column_values_to_be_null", "kwargs": {"column": "url"}, "severity": "warning"}
    )
    project.stages("extract", "b1")
    monkeypatch.setattr(secrets, "_patterns", {})
    outcome = project.stages("transform validate load", "b1")
    manifests = [body for key, body in project.objects("staged").items() if key.endswith("manifest.json")]
    shown = [
        outcome.stdout,
        outcome.log,
        manifests,
        project.objects("reports"),
        project.sql("TABLE tidegate.runs"),
    ]
    assert len(outcome["warnings"]) == 2
    assert "s3cr3t" not in str(shown)
