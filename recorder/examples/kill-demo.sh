#!/bin/sh
# Builds the example engine, kills it with SIGKILL in mid-flight, and asks why it had been slow.
set -eu
cd "$(dirname "$0")/../.."
profile=${PROFILE:-release}
cargo build --quiet --profile "$profile" --bin ringtape --example engine
built=${CARGO_TARGET_DIR:-target}/$(echo "$profile" | sed 's/^dev$/debug/')

RINGTAPE_CAUSES=on "$built/examples/engine" 1000000000000 &
engine=$!
sleep 1
kill -9 "$engine"
wait "$engine" 2>/dev/null || true

"$built/ringtape" cat --pid "$engine" --last 3
echo
"$built/ringtape" info --pid "$engine" | sed -n 1,4p
echo
"$built/ringtape" slowest match --pid "$engine" -n 1 --events 2
