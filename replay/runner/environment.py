"""The environment that sends an agent's HTTP traffic to Replay."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from replay import agent
from replay.runner.proxy.recording.route import TRUST_VARIABLES

_STARTUP = Path(agent.__file__).with_name("startup")

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "WS_PROXY", "WSS_PROXY")
CA_VARIABLES = (
    *TRUST_VARIABLES,
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
)
# Each would send some client elsewhere, in preference to the variables above.
_OVERRIDES = {"NO_PROXY", "GRPC_PROXY", "NO_GRPC_PROXY", "GLOBAL_AGENT_NO_PROXY", "NPM_CONFIG_NOPROXY"}


def agent_environment(base: Mapping[str, str], port: int, ca_file: Path) -> dict[str, str]:
    """`base`, plus what makes clients use the proxy on 127.0.0.1:`port` and trust `ca_file`."""
    replaced = {*_OVERRIDES, *PROXY_VARIABLES}
    env = {name: value for name, value in base.items() if name.upper() not in replaced}
    for name in PROXY_VARIABLES:
        env[name] = env[name.lower()] = f"http://127.0.0.1:{port}"
    # Empty rather than absent, so that a .env file does not fill them in.
    env["NO_PROXY"] = env["no_proxy"] = ""
    env |= dict.fromkeys((*CA_VARIABLES, "REPLAY_CA_FILE"), os.path.abspath(ca_file))
    env["REPLAY_PROXY_PORT"] = str(port)
    env["PYTHONUNBUFFERED"] = "1"

    paths = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([str(_STARTUP), *paths]))
    preload = f"--require {json.dumps(str(_STARTUP / 'preload.cjs'), ensure_ascii=False)}"
    if preload not in env.get("NODE_OPTIONS", ""):
        env["NODE_OPTIONS"] = f"{preload} {env.get('NODE_OPTIONS', '')}".rstrip()
    return env
