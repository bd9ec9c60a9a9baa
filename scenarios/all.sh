#!/bin/sh
# Runs every scenario with the given arguments, and fails at the end if any of them did.
status=0
for study in "$(dirname "$0")"/*.toml; do
    "${study%.toml}.sh" "$@" || { echo "FAILED: $study" >&2; status=1; }
done
exit $status
