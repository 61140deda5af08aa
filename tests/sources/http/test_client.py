import gzip
import socket
import ssl
import threading
import time
from contextlib import suppress
from email.utils import formatdate

import pytest
import trustme

from tests.fake_api import Reply, numbered, page_of, running_api
from tidegate.sources.http.transport import MAX_PAGE_BYTES

HTML = Reply("<html>Down for maintenance</html>", headers={"Content-Type": "text/html"})
RETRYABLE = [Reply(status=408), Reply(status=429), Reply(status=503), HTML, Reply(b""), Reply('[{"id": 1}')]


@pytest.mark.parametrize("failure", [*RETRYABLE, Reply(numbered(2), cut=5)])
def test_a_passing_failure_is_tried_again(project, api, failure):
    api.serve_in_turn(failure, numbered(2))
    project.pipeline(source={"retries": 1})
    assert project.run()["loaded"] == 2


@pytest.mark.parametrize(
    ("failure", "cause"), [(HTML, "maintenance"), (Reply(numbered(2), cut=5), "no whole answer")]
)
def test_a_failure_that_lasts_is_never_an_empty_success(project, api, failure, cause):
    api.serve(failure)
    project.pipeline(source={"retries": 2})
    assert cause in project.run(code=75)["error"]
    assert len(api.calls) == 3


@pytest.mark.parametrize("status", [400, 401, 403, 404, 422])
def test_other_refusals_are_not_tried_again(project, api, status):
    api.serve(Reply({"message": "no way"}, status))
    project.pipeline(source={"retries": 3})
    assert "no way" in project.run(code=78)["error"]
    assert len(api.calls) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(project, api, as_date):
    def answer(_):
        wait = formatdate(time.time() + 2, usegmt=True) if as_date else "1"
        return numbered(1) if len(api.calls) > 1 else Reply(status=429, headers={"Retry-After": wait})

    api.serve(answer)
    project.pipeline(source={"retries": 1})
    assert project.run()["loaded"] == 1
    assert api.calls[1].at - api.calls[0].at > 0.9


@pytest.mark.parametrize(
    "reply",
    [
        Reply(b"", 429, {"Retry-After": 86400}),
        Reply(b"", 429, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 2**32}),
        Reply(b"", 403, {"X-RateLimit-Remaining": 0}),
        Reply({"message": "You have exceeded a secondary rate limit."}, 403),
    ],
)
def test_a_long_pause_is_left_to_airflow(project, api, reply):
    api.serve(reply)
    project.pipeline(source={"retries": 3})
    project.run(code=75)
    assert len(api.calls) == 1


def test_a_silent_api_times_out(project, api):
    api.serve(lambda _: time.sleep(1) or [])
    project.pipeline(source={"timeout": "0.1s"})
    assert "timed out" in project.run(code=75)["error"]


@pytest.mark.parametrize(
    "body", [{"error": "quota exceeded"}, *({"data": data, "error": "quota exceeded"} for data in (None, []))]
)
@pytest.mark.parametrize("source", [{}, {"records": "data"}, {"records": "data", "records_optional": True}])
def test_an_error_in_place_of_records_is_quoted(project, api, body, source):
    api.serve(body)
    project.pipeline(source=source)
    assert "quota exceeded" in project.run(code=65)["error"]


@pytest.mark.parametrize(
    ("reply", "source"), [(Reply(status=204), {}), ({"kind": "list"}, {"records_optional": True})]
)
def test_an_api_may_say_that_it_has_nothing_with_no_list(project, api, reply, source):
    api.serve(reply)
    project.pipeline(source={"records": "items"} | source)
    assert project.run()["status"] == "empty"


def test_a_private_ca_is_trusted_only_when_named(project):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(project.root / "ca.pem")
    with running_api(context) as api:
        api.serve(numbered(1))
        project.connect_to("api", api.connection)
        project.pipeline()
        assert "is not trusted" in project.run(code=78)["error"]
        assert not api.calls
        project.pipeline(source={"ca_file": "ca.pem"})
        assert project.run()["loaded"] == 1


@pytest.mark.parametrize("headers", [{"Content-Encoding": "gzip"}, {}])
def test_a_page_past_the_limit_is_refused_without_unpacking_it_all(project, api, headers):
    api.serve(Reply(gzip.compress(b" " * 2**24) * (16 * MAX_PAGE_BYTES // 2**24), headers=headers))
    project.pipeline(source={"retries": 3})
    assert "limit of 256 MiB" in project.run(code=65)["error"]
    assert len(api.calls) == 1


def test_json_nested_past_the_limit_is_refused(project, api):
    api.serve("[" * 200_000 + "]" * 200_000)
    project.pipeline()
    assert "nested deeper" in project.run(code=65)["error"]


def test_a_retried_extract_goes_on_from_its_last_saved_page(project, api):
    api.serve(
        lambda call: Reply(status=500) if call.query["page"] == "4" else page_of(numbered(50), call, 10)
    )
    project.pipeline(source={"pagination": {"type": "page"}})
    project.stages("extract", "b1", code=75)
    api.serve(lambda call: page_of(numbered(50), call, 10))
    assert project.stages("extract transform validate load", "b1").counts() == (50, 50, 0, 0)
    assert api.asked("page") == list("1234456")
    assert not [key for key in project.objects("raw") if "checkpoint" in key]


def test_a_retry_under_a_changed_file_starts_again(project, api):
    api.serve_in_turn(numbered(2), Reply(status=500), numbered(1, 7), [])
    project.pipeline(source={"pagination": {"type": "page"}})
    project.stages("extract", "b1", code=75)
    project.pipeline(source={"pagination": {"type": "page"}, "path": "/other"})
    project.stages("extract transform validate load", "b1")
    assert project.rows() == [7]


def test_a_bare_nan_is_bad_data_and_no_outage(project, api):
    api.serve('[{"id": 1, "v": NaN}]')
    project.pipeline(source={"retries": 3})
    assert "NaN" in project.run(code=65)["error"]


@pytest.mark.parametrize(
    ("start", "drop"),
    [
        (b"HTTP/1.1 200 OK\r\nX-Wait: ", b"."),
        (b"HTTP/1.1 200 OK\r\n\r\n[", b" "),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b"")[:10], b"\0\0\0\xff\xff"),
    ],
)
def test_an_answer_that_drips_is_cut_off(project, start, drop):
    def drip():
        with server.accept()[0] as client, suppress(OSError):
            client.sendall(start)
            while not ended.wait(0.02):
                client.sendall(drop)

    ended = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        project.connect_to("api", {"host": f"http://127.0.0.1:{server.getsockname()[1]}"})
        project.pipeline(source={"timeout": "0.3s"})
        try:
            assert "took more than 3 s" in project.run(code=75)["error"]
        finally:
            ended.set()


def test_a_proxy_is_asked_for_the_whole_url_unless_the_host_is_exempt(project, api, monkeypatch):
    api.serve(numbered(1))
    project.pipeline()
    with running_api() as proxy:
        proxy.serve(numbered(2))
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:word@"))
        lake = project.stores["lake"]["extra"]["endpoint_url"].partition("//")[2]
        for exempt, loaded in ((lake, 2), ("127.0.0.1", 1)):
            monkeypatch.setenv("no_proxy", exempt)
            assert project.run()["extracted"] == loaded
    [call] = proxy.calls
    assert (call.target, call.headers["Proxy-Authorization"]) == (f"{api.url}/items", "Basic bWU6d29yZA==")
