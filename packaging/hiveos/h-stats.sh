# shellcheck shell=bash disable=SC2034
# HiveOS sources this at each poll, and reads `khs` and `stats`.

# shellcheck source=packaging/hiveos/h-manifest.conf
. "$(dirname "${BASH_SOURCE[0]}")/h-manifest.conf"

stats=$(curl --silent --fail --max-time 3 --noproxy '*' "http://127.0.0.1:$ORECART_API_PORT/api/v1/status" | jq -c '
    def from_hex: explode | reduce .[] as $digit (0; 16 * . + $digit - (if $digit > 57 then 87 else 48 end));
    .version as $version | .miners[0] | {
        hs: [.devices[].rate / 1000],
        hs_units: "khs",
        temp: [.devices[] | .temperature // 0 | . + 0.5 | floor],
        fan: [.devices[] | .fan // 0 | . + 0.5 | floor],
        uptime: (.seconds | floor),
        ver: $version,
        ar: [.accepted, .rejected, .hardware_errors, ([.devices[].hardware_errors | tostring] | join(";"))],
        algo: (if .algo == "sha256d" then "sha256" else .algo end),
        bus_numbers: [.devices[].pci | if . then split(":")[1] | from_hex else null end]
    }' 2>/dev/null) || true
stats=${stats:-null}
khs=$(jq '(.hs // []) | add // 0' <<<"$stats")
