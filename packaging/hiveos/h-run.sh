#!/usr/bin/env bash
# HiveOS runs this in the foreground.
set -euo pipefail
# shellcheck source=packaging/hiveos/h-manifest.conf
. "$(dirname "$0")/h-manifest.conf"

if [ ! -f "$CUSTOM_CONFIG_FILENAME.flags" ]; then
    echo "orecart: the flight sheet needs a pool URL and an algorithm" >&2
    exit 2
fi

# The flight sheet's extra flags. xargs splits them at spaces and heeds quotes, and runs none of it.
mapfile -t flags < <(xargs -r printf '%s\n' <"$CUSTOM_CONFIG_FILENAME.flags")
mkdir -p "$(dirname "$CUSTOM_LOG_BASENAME")"
exec > >(tee --ignore-interrupts "$CUSTOM_LOG_BASENAME.log") 2>&1
exec "$ORECART_HOME/orecart" mine --config "$CUSTOM_CONFIG_FILENAME" --api-bind "$ORECART_API_PORT" "${flags[@]}"
