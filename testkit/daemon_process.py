"""Runs a real daemon as a subprocess."""

import json
import os
import signal
import subprocess
import sys
from functools import cached_property

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from testkit.prerequisites import find_free_port, wait_until

COLD_START_TIMEOUT_S = 240


class MetricsScrape:
    """The parsed `text` of one scrape of /metrics."""

    def __init__(self, text):
        self.text = text

    @cached_property
    def samples(self):
        families = text_string_to_metric_families(self.text)
        return [sample for family in families for sample in family.samples]

    def list_values(self, name, **labels):
        """Return the values of the samples of `name` that have all of `labels`."""
        return [
            sample.value
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def sum_values(self, name, **labels):
        """Return the sum of the matching samples, or None if there is none."""
        values = self.list_values(name, **labels)
        return sum(values) if values else None


class DaemonProcess:
    """A context manager that runs `streamd COMMAND ARGUMENTS` with its files in `directory`.

    `config` is a dict or YAML text. `token` is sent with every request of `http`. `program`
    replaces `python -m streamd`.
    """

    def __init__(
        self, directory, *arguments, config=None, command="run", env=None, token=None, program=None
    ):
        directory.mkdir(parents=True, exist_ok=True)
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config_file = directory / "streamd.yaml"
        self.data_dir = directory / "data"
        self._log_file = directory / "daemon.log"
        self._env = os.environ | (env or {})
        self._command = [*(program or [sys.executable, "-m", "streamd"]), command, *arguments]
        self._command += ["--listen", f"127.0.0.1:{self.port}", "--data-dir", self.data_dir]
        if config is not None:
            self.write_config(config)
            self._command += ["--config", self.config_file]
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        print(self.log)

    def write_config(self, config):
        text = config if isinstance(config, str) else json.dumps(config, indent=2)
        self.config_file.write_text(text, encoding="utf-8")

    def start(self):
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, cwd=self._log_file.parent
            )
        wait_until(self._is_ready, COLD_START_TIMEOUT_S)

    def stop(self, timeout_s=30):
        """Send SIGTERM, and return the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(timeout_s)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def list_workers(self):
        """Return the worker processes, which are the fork server's children, oldest first."""
        children = psutil.Process(self.process.pid).children()
        workers = [worker for child in children for worker in child.children()]
        return sorted(workers, key=lambda worker: (worker.create_time(), worker.pid))

    @property
    def log(self):
        return self._log_file.read_text(encoding="utf-8")

    def scrape_metrics(self):
        return MetricsScrape(self.http.get("/metrics").raise_for_status().text)

    def get_metric(self, name, **labels):
        """Scrape, and return the sum of the samples of `name` with `labels`, or None."""
        return self.scrape_metrics().sum_values(name, **labels)

    def list_events(self, camera, kind):
        """Return the stored events of `kind` on `camera`."""
        body = self.http.get(f"/api/cameras/{camera}/events").raise_for_status().json()
        return [event for event in body["events"] if event["kind"] == kind]

    def _is_ready(self):
        assert self.process.poll() is None, f"the daemon exited:\n{self.log}"
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False
