"""Stand-ins on loopback for SageMaker's endpoint and for dcgm-exporter."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def serving(answer):
    """Serves `answer(handler) -> (status, text)`, and gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class SageMaker:
    """BatchReplaceClusterNodes and DescribeClusterNode, as the API reference describes them."""

    def __init__(self):
        self.requests = []
        self.errors = {}  # by instance id; None leaves the instance out of the answer
        self.denies = False
        self.statuses = {}  # by instance id; any other instance is Running
        self.answers_to_lose = 0

    def __call__(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        if handler.headers["X-Amz-Target"] == "SageMaker.DescribeClusterNode":
            status = {"Status": self.statuses.get(body["NodeId"], "Running")}
            return 200, json.dumps({"NodeDetails": {"InstanceStatus": status}})
        self.requests.append(
            body
            | {"target": handler.headers["X-Amz-Target"], "key": handler.headers["Authorization"]}
        )
        ids = body["NodeIds"]
        if self.denies:
            return 400, json.dumps({"__type": "AccessDeniedException", "Message": "not authorized"})
        if not 1 <= len(ids) <= 25:
            return 400, json.dumps({"__type": "ValidationException", "Message": "1 to 25 NodeIds"})
        failed = [
            {"NodeId": each, "ErrorCode": self.errors[each], "Message": "it cannot be replaced"}
            for each in ids
            if self.errors.get(each)
        ]
        successful = [each for each in ids if each not in self.errors]
        if self.answers_to_lose > 0:
            self.answers_to_lose -= 1
            self.statuses |= dict.fromkeys(successful, "ShuttingDown")
            self.errors |= dict.fromkeys(successful, "InstanceIdInUse")
            return 503, "{}"
        return 200, json.dumps({"Successful": successful, "Failed": failed})
