"""A Google Cloud machine's identity and Secret Manager, on loopback."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"


@contextmanager
def secret_manager(secrets):
    """Holds the project `acme`'s latest versions; None is forbidden. Yields the variables that lead to it."""
    paths = {f"/v1/projects/acme/secrets/{name}/versions/latest:access": one for name, one in secrets.items()}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            if self.path == TOKEN_PATH and self.headers["Metadata-Flavor"] == "Google":
                return 200, {"access_token": "the-token", "expires_in": 3599, "token_type": "Bearer"}
            if self.headers["Authorization"] != "Bearer the-token":
                return 401, {}
            if paths.get(self.path) is None:
                return 403 if self.path in paths else 404, {}
            return 200, {"payload": {"data": base64.b64encode(paths[self.path].encode()).decode()}}

        def do_GET(self):
            status, body = self.answer()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        try:
            yield {
                "GOOGLE_CLOUD_PROJECT": "acme",
                "GCE_METADATA_HOST": host,
                "CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER": f"http://{host}/",
            }
        finally:
            server.shutdown()
