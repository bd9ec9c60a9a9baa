#!/bin/sh
exec flsuite run "${0%.sh}.toml" "$@"
