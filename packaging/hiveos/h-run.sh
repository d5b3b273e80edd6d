#!/usr/bin/env bash
# HiveOS runs this in the foreground.
set -euo pipefail
# shellcheck source=packaging/hiveos/h-manifest.conf
. "$(dirname "$0")/h-manifest.conf"

if [ ! -f "$CUSTOM_CONFIG_FILENAME.flags" ]; then
    echo "orecart: the flight sheet needs a pool URL and an algorithm" >&2
    exit 2
fi

mkdir -p "$(dirname "$CUSTOM_LOG_BASENAME")"
exec > >(tee --ignore-interrupts "$CUSTOM_LOG_BASENAME.log") 2>&1

# The flight sheet's extra flags. xargs splits them at spaces and heeds quotes, and runs none of it.
if ! words=$(xargs -r printf '%s\n' <"$CUSTOM_CONFIG_FILENAME.flags"); then
    echo "orecart: the flight sheet's extra arguments have a quote that is not closed" >&2
    exit 2
fi
mapfile -t flags < <(printf '%s' "$words")
exec "$ORECART_HOME/orecart" mine --config "$CUSTOM_CONFIG_FILENAME" --api-bind "$ORECART_API_PORT" "${flags[@]}"
