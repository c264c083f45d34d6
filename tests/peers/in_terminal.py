"""Runs a command in a terminal, and prints as JSON its status, all that it wrote, and the lines that stay.

Arguments: the terminal's columns, a line to type, and the command.
"""

import json
import os
import pty
import subprocess
import sys
import termios

import pyte

columns, typed, *command = sys.argv[1:]
ours, theirs = pty.openpty()
termios.tcsetwinsize(theirs, (24, int(columns)))
process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
os.close(theirs)
written = b""
try:
    while chunk := os.read(ours, 65536):
        written += chunk
        if written.endswith(b"[y/N] "):
            os.write(ours, f"{typed}\n".encode())
except OSError:
    pass  # Linux reports the end of a terminal as an error.

screen = pyte.Screen(int(columns), 500)
pyte.ByteStream(screen).feed(written)
lines = [line.rstrip() for line in screen.display if line.strip()]
print(json.dumps({"status": process.wait(), "written": written.decode(), "lines": lines}))
