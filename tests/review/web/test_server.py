import socket
import subprocess

import earmark
from tests.helpers import assert_command_failed, build_command, invoke_cli, read_tsv
from tests.review.web.helpers import fetch_top_item, send_request


def test_answer_persists_after_server_kill_and_is_exported_on_restart(results_directory):
    command = build_command("review", results_directory, "--port", 0, "--no-browser")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            base_url = server.stdout.readline().split()[-1]
            item = fetch_top_item(base_url)
            answer = {"key": item["key"], "verdict": "yes"}
            assert send_request(f"{base_url}api/answers", answer).status == 200
        finally:
            server.kill()
    with earmark.reviewing(results_directory, port=0) as base_url:
        assert fetch_top_item(base_url) != item
    checked_events = read_tsv(results_directory / "checked/events.tsv")
    assert checked_events.filename.tolist() == [item["filename"]]


def test_review_command_reports_directory_without_results(tmp_path):
    assert_command_failed(invoke_cli("review", tmp_path), "no results")


def test_review_command_reports_port_in_use(results_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = invoke_cli("review", results_directory, "--port", listener.getsockname()[1])
    assert_command_failed(result, "--port", "in use")
