# shellcheck shell=bash
# HiveOS sources this at each start, to turn a flight sheet into a config file.

# shellcheck source=packaging/hiveos/h-manifest.conf
. "$(dirname "${BASH_SOURCE[0]}")/h-manifest.conf"

# HiveOS starts the miner even if this fails, and the last flight sheet may be another wallet's.
rm -f "$CUSTOM_CONFIG_FILENAME" "$CUSTOM_CONFIG_FILENAME.flags"

if [ -z "${CUSTOM_URL:-}" ] || [ -z "${CUSTOM_ALGO:-}" ]; then
    echo "orecart: the flight sheet needs a pool URL and an algorithm" >&2
    return 1
fi

# A JSON string, or a list of them, is TOML too.
(
    umask 077
    jq -nr --arg algo "$CUSTOM_ALGO" --arg urls "$CUSTOM_URL" --arg user "${CUSTOM_TEMPLATE:-}" --arg pass "${CUSTOM_PASS:-x}" '
        "algo = \($algo | tojson)",
        "url = \([$urls | splits("\\s+") | select(. != "")] | tojson)",
        if $user == "" then empty else "user = \($user | tojson)", "pass = \($pass | tojson)" end
    ' >"$CUSTOM_CONFIG_FILENAME" &&
        printf '%s\n' "${CUSTOM_USER_CONFIG:-}" >"$CUSTOM_CONFIG_FILENAME.flags"
) || return 1
