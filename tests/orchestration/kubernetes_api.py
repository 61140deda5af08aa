"""As much of the Kubernetes API as KubernetesPodOperator calls, on loopback. Its pods end as a test says."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

SUCCESSES = {"extract": "extracted", "transform": "transformed", "validate": "validated", "load": "loaded"}
SUCCESSES |= {
    "build": "built",
    "publish": "loaded",
    "erase": "erased",
    "sweep": "erased",
    "undo": "undone",
    "rebuild": "rebuilt",
}
SUCCESSES |= {"look": "found"}
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "task-pod", "uid": "6f1c"}


def arguments(pod: dict) -> list[str]:
    return pod["spec"]["containers"][0]["args"]


def status(phase: str, state: dict, **more: str) -> dict:
    container = {
        "name": "base",
        "image": "",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": state,
    }
    return {"phase": phase, "containerStatuses": [container], **more}


def exited(pod: dict, code: int = 0, **summary: object) -> dict:
    stage, pipeline, _, batch = arguments(pod)[:4]
    usual = {"pipeline": pipeline, "batch": batch, "status": "failed" if code else SUCCESSES[stage]}
    message = json.dumps({**usual, "stage": stage, "error": None, **summary})
    return status("Failed" if code else "Succeeded", {"terminated": {"exitCode": code, "message": message}})


def event(pod: dict, now: dict) -> bytes:
    return json.dumps({"type": "MODIFIED", "object": {**pod, "status": now}}).encode()


@dataclass
class Cluster:
    url: str = ""
    # A pod's status, or None once it is gone. Asked anew at each read.
    fate: Callable[[dict], dict | None] = exited
    log: bytes = b""
    created: list[dict] = field(default_factory=list)
    pods: dict[str, dict] = field(default_factory=dict)
    allows_watch: bool = True
    # What a watch sends in place of the pod's changes.
    watch_lines: Iterable[bytes] = ()
    reads: int = 0
    event_reads: int = 0

    def watch(self, query: dict) -> Iterator[bytes]:
        """It ends early, as a real one may."""
        if self.watch_lines:
            yield from self.watch_lines
            return
        name = query["fieldSelector"][0].removeprefix("metadata.name=")
        for _ in range(5):
            if (pod := self.pods.get(name)) and (now := self.fate(pod)):
                yield event(pod, now)

    def answer(self, method: str, url: str, body: dict) -> dict | None:
        parts = urlsplit(url)
        kind, name, part = [*parts.path.split("/")[5:], None, None][:3]
        if kind == "events":
            self.event_reads += 1
            return {"items": [], "metadata": {"resourceVersion": "1"}}
        if kind == "configmaps":
            return {"metadata": {"name": name, "uid": OWNER["uid"]}}
        if method == "POST":
            self.created.append(body)
            self.pods[body["metadata"]["name"]] = body
            return body
        if name is None:
            selector = parse_qs(parts.query)["labelSelector"][0]
            found = [pod for pod in self.pods.values() if _selected(pod, selector)]
            return {"items": [{"status": {"phase": "Pending"}, **pod} for pod in found]}
        if name not in self.pods:
            return None
        if method == "DELETE":
            return self.pods.pop(name)
        if method == "PATCH":
            self.pods[name]["metadata"]["labels"] |= body["metadata"]["labels"]
        if part == "log":
            return {}
        self.reads += method == "GET"
        now = self.fate(self.pods[name])
        return now and {**self.pods[name], "status": now}


def _selected(pod: dict, selector: str) -> bool:
    labels = pod["metadata"]["labels"]
    wanted = dict(term.split("=") for term in selector.split(",") if "!" not in term)
    return wanted.items() <= labels.items() and "already_checked" not in labels


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    cluster = Cluster()

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            if "watch" in (query := parse_qs(urlsplit(self.path).query)):
                self.stream(query)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = cluster.answer(self.command, self.path, json.loads(body or "{}"))
            self.send_response(404 if answer is None else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            if urlsplit(self.path).path.endswith("/log"):
                self.wfile.write(cluster.log)
            elif answer:
                self.wfile.write(json.dumps(answer).encode())

        def stream(self, query: dict) -> None:
            self.protocol_version = "HTTP/1.1"
            self.send_response(200 if cluster.allows_watch else 403)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            with suppress(ConnectionError):
                for line in cluster.watch(query) if cluster.allows_watch else ():
                    self.wfile.write(b"%x\r\n%s\n\r\n" % (len(line) + 1, line))
                self.wfile.write(b"0\r\n\r\n")

        do_GET = do_POST = do_PATCH = do_DELETE = respond  # noqa: N815

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        cluster.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield cluster
        finally:
            server.shutdown()
