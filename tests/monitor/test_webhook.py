"""The recipe in docs/monitor.md, as it is printed, against a server on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.live_models import a_then_b, classifier, save

PAGE = Path(__file__).parents[2] / "docs" / "monitor.md"
CASES = ["k1", "$(touch gone) `x` \\n é", "refused"]


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs sh and curl")
def test_alerts_reach_a_webhook_or_else_a_file(tmp_path):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.headers["Content-Type"], alert["case"]))
            self.send_response(400 if alert["case"] == "refused" else 204)
            self.end_headers()

    (recipe,) = re.findall(r"```sh\n(# post\.sh.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (tmp_path / "post.sh").write_text(recipe)
    model = save(tmp_path / "model", classifier(a_then_b()))
    log = "case,event\n" + "".join(f"{case},{event}\n" for case in CASES for event in "AB")
    watch = [sys.executable, "-m", "latchhmm", "watch", model]
    alerts = subprocess.run(watch, input=log.encode(), capture_output=True, check=True).stdout
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        post = ["sh", "post.sh", f"http://127.0.0.1:{server.server_port}/"]
        direct = os.environ | {"no_proxy": "127.0.0.1"}
        subprocess.run(post, input=alerts, cwd=tmp_path, env=direct, check=True, timeout=60)
        server.shutdown()
    assert received == [("application/json", case) for case in CASES]
    assert json.loads((tmp_path / "undelivered.jsonl").read_text())["case"] == "refused"
    assert not (tmp_path / "gone").exists()
