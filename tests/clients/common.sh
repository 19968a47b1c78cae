# Sourced by tests/clients/run and tests/schemathesis/run.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/iggy-gateway-tests
work=$(mktemp -d)
gateway_pid=
trap '[[ -z $gateway_pid ]] || { kill "$gateway_pid" && wait "$gateway_pid"; } || true; rm -rf "$work"' EXIT
mkdir -p "$cache"
export PYTHONDONTWRITEBYTECODE=1

step() { printf '\n== %s\n' "$*"; }

fail() {
	echo "$*" >&2
	exit 1
}

# use_python REQUIREMENTS puts a virtual environment with those packages on the PATH.
use_python() {
	local venv
	venv=$cache/venv-$(sha256sum <"$1" | cut -c1-12)
	if [[ ! -e $venv/complete ]]; then
		python3 -m venv --clear "$venv"
		"$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$1"
		touch "$venv/complete"
	fi
	PATH=$venv/bin:$PATH
}

check_python() {
	local config=$root/tests/clients/ruff.toml
	ruff check --no-cache --config "$config" "$@"
	ruff format --no-cache --config "$config" --diff "$@"
	mypy --strict --follow-imports silent --cache-dir "$cache/mypy" "$@"
}

# start_gateway [FLAG...] starts a sandbox gateway on a free port, and exports GATEWAY_URL.
start_gateway() {
	[[ -x $work/gateway ]] || go build -C "$root" -o "$work/gateway" ./cmd/gateway
	: >"$work/gateway.log"
	"$work/gateway" --sandbox --listen 127.0.0.1:0 --log-format json --drain 0s "$@" 2>>"$work/gateway.log" &
	gateway_pid=$!
	for _ in {1..300}; do
		GATEWAY_URL=$(sed -n 's/.*"msg":"listening","url":"\([^"]*\)".*/\1/p' "$work/gateway.log")
		if [[ -n $GATEWAY_URL ]]; then
			export GATEWAY_URL
			return
		fi
		kill -0 "$gateway_pid" 2>/dev/null || break
		sleep 0.1
	done
	fail "The gateway did not start: $(<"$work/gateway.log")"
}

# stop_gateway fails if the gateway panicked, or sent a request that a real server would not survive.
stop_gateway() {
	local status=0
	kill "$gateway_pid" || true
	wait "$gateway_pid" || status=$?
	gateway_pid=
	if grep -E '"violation":|"error":"panic|^panic|^fatal error|panic serving' "$work/gateway.log" >&2; then
		fail "The gateway's log reports a violation or a panic."
	fi
	((status == 0)) || fail "The gateway exited with $status: $(tail "$work/gateway.log")"
}
