#!/bin/sh
# Runs every scenario with the given arguments, and fails at the end if any of them did.
case " $* " in *" --out "* | *" --out="*)
    echo "Each scenario gets a folder of its own in flsuite-results/, so leave out --out." >&2
    exit 2
esac
status=0
for study in "$(dirname "$0")"/*.toml; do
    case $study in */vertical-fate.toml)
        if [ ! -d "${FLSUITE_DATA:-}/fate-examples" ]; then
            echo "SKIPPED: $study needs FATE's files, in fate-examples/ below FLSUITE_DATA" >&2
            continue
        fi
    esac
    "${study%.toml}.sh" "$@" || { echo "FAILED: $study" >&2; status=1; }
done
exit $status
