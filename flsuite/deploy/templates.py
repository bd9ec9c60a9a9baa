"""The first studies and the service files that `flsuite deploy init` writes."""

_STUDY_HEAD = """\
# Run this beside the server: flsuite run {file}
engine = "deployment"
superlink.address = "127.0.0.1:{port}"
superlink.ca = "ca.crt"

# Differential privacy covers all that a site sends. A smaller epsilon is more private, and needs
# more rows. Without the privacy keys, the sites send exact sums under masks.
privacy.epsilon = 1.0
{noise}"""
SHARED_NOISE = 'privacy.noise = "shared"  # each site adds a share, and at most one may cheat\n'
_MAIL = """
[data]
remote = "mail"
classes = ["ham", "spam"]
positive = "spam"
{sites}
[model]
name = "logistic"
"""
_TABLE = """
# The server sees no row, so put your own names in place of these. From a sample of the data,
# `flsuite compare` writes them all into its real-sites.toml.
[data]
remote = "table"
label = "readmitted"
classes = ["no", "yes"]
positive = "yes"
columns = ["age", "sex"]
categories = ["sex=female", "sex=male"]  # the other columns hold numbers
ranges = ["age=18..100"]  # of each of those, from what is known without the rows
# missing = ["age=999"]  # codes for an empty cell
# person = "patient_id"  # if one person can have several rows
{sites}
[model]
name = "logistic"
"""
STUDIES = {"study.toml": _STUDY_HEAD + _MAIL, "study-table.toml": _STUDY_HEAD + _TABLE}

START = '#!/bin/sh\nexec flsuite deploy {role} "$(dirname "$0")" "$@"\n'

SERVICE = """\
# For systemd. Put this folder at {home}, and give it to the user flsuite.
# Add the folder that holds the command `flsuite` to PATH below. Then, as root:
#   cp {unit}.service /etc/systemd/system/ && systemctl enable --now {unit}
# The log: journalctl --unit {unit}
[Unit]
Description=flsuite {title}
Wants=network-online.target
After=network-online.target

[Service]
User=flsuite
Environment=PATH=/opt/flsuite/bin:/usr/local/bin:/usr/bin:/usr/sbin
ExecStart=/usr/bin/env flsuite deploy {role} {home}
Restart=on-failure
RestartSec=30
# 143 is a stop on request, and 2 a slip in the configuration.
SuccessExitStatus=143
RestartPreventExitStatus=2
KillMode=mixed
UMask=0077
NoNewPrivileges=true
PrivateTmp=true
ProtectSystem=strict
ReadWritePaths={home}

[Install]
WantedBy=multi-user.target
"""
