#!/bin/sh
stem="${FLSUITE_DATA:?must name the folder that holds fate-examples}/fate-examples/default_credit_hetero"
exec flsuite run "${0%.sh}.toml" --set "data.parties=['${stem}_guest.csv', '${stem}_host.csv']" "$@"
