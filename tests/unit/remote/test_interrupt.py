"""Ctrl-C under the Fabric transport. No connection is made."""

import socket
import subprocess
import sys
from types import SimpleNamespace

from smedic.remote.fabric.session import Session

STUCK_IN_CONNECT = """
import os, signal, socket, sys, threading, time
from smedic.__main__ import main

def connect(*_):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(20)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)  # The user has waited long enough.
    time.sleep(20)

signal.signal(signal.SIGINT, signal.default_int_handler)
socket.create_connection, os.environ["PATH"] = connect, ""
main()
"""


def test_ctrl_c_does_not_wait_for_a_host_that_is_still_being_dialled(tmp_path):
    (tmp_path / "ssh_config").write_text("")
    (tmp_path / "config.yaml").write_text(f"transport: fabric\nssh: {{config: {tmp_path}/ssh_config}}\n")
    command = [sys.executable, "-c", STUCK_IN_CONNECT, "exec", "--config", tmp_path / "config.yaml", "gpu01", "--", ":"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in ended.stderr
    assert ended.returncode == 130


def test_a_session_closes_quietly_once_its_jump_host_is_gone():
    def close():
        raise EOFError

    ours, theirs = socket.socketpair()
    with ours, theirs:
        session = Session(SimpleNamespace(settimeout=ours.settimeout, close=close), 60)
        session.close()
        assert not session.is_active()
