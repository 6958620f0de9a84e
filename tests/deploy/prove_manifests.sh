#!/bin/bash
# shellcheck disable=SC2154
# Validates, without running them, the files for systems that are not at hand. docker-compose and actionlint must be
# on the PATH.

cd "$checkout" || exit
check "docker-compose accepts compose.yaml" docker-compose --file docker/compose.yaml config --quiet
check "kubernetes.yaml fits the API's types" "$here/check_manifests.py" docker/kubernetes.yaml
check "actionlint accepts the workflow" actionlint
