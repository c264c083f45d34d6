"""Verifies a call, given as JSON, with the Standard Webhooks project's library."""

import json
import sys

from standardwebhooks import Webhook

call = json.loads(sys.argv[1])
Webhook(call["secret"]).verify(call["body"], call["headers"])
