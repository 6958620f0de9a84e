#!/bin/bash
# shellcheck disable=SC2154
# Validates, without running them, the files for systems that are not at hand.

need_from_conda docker-compose docker-compose
need_from_conda actionlint actionlint
cd "$checkout" || exit
check "docker-compose accepts compose.yaml" docker-compose --file docker/compose.yaml config --quiet
check "actionlint accepts the workflow" actionlint
