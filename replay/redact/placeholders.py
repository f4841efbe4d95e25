"""What stands where a secret was."""

import re

PLACEHOLDER = re.compile(r"REDACTED-[0-9]+")
